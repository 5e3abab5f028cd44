"""Splat formats, a file each. `geosam3d.io.splats` picks among them."""
