"""From a selection to a thing: its own Gaussians, its mesh, and the patch where it stood."""
