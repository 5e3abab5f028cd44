"""Public helpers for programs built on the API: the rules for names and files that the package itself keeps."""

from geosam3d.core.arguments import as_path
from geosam3d.core.names import slug
from geosam3d.io.atomic import replacing

__all__ = ["as_path", "replacing", "slug"]
