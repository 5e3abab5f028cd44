"""Cameras that other tools found, with their photos."""
