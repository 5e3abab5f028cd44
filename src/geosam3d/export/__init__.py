"""Files and pictures made from a scene's objects."""
