"""Loading a user's operator or mask model once, for many scenes."""

from geosam3d.core.plugins import check_methods, load_plugin
from geosam3d.propagate.operators import resolve_operator
from geosam3d.scene.choices import given_operator

__all__ = ["check_methods", "given_operator", "load_plugin", "resolve_operator"]
