"""From the mask model's 2D masks to one hierarchy of a scene's things."""
