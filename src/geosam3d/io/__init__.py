"""Files in and out. Every change of convention happens here."""
