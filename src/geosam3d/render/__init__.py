"""One differentiable rasteriser and its transpose."""

from geosam3d.render.rasterize import Gradients, Rendering, lift, rasterize

__all__ = ["Gradients", "Rendering", "lift", "rasterize"]
