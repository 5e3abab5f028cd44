"""Click or name an object in a video and get it in 3D."""
