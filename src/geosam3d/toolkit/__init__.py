"""Public helpers for programs built on the API: the rules for names and files that the package itself keeps."""

from geosam3d.core.arguments import as_path, unquoted
from geosam3d.core.errors import ModelError, SceneError
from geosam3d.core.plugins import USE_DEFAULT
from geosam3d.export.kinds import kind_for
from geosam3d.export.targets import slug
from geosam3d.io.atomic import replacing
from geosam3d.io.leftovers import is_clutter
from geosam3d.io.manifest import printable
from geosam3d.io.store import MANIFEST as SCENE_FILE
from geosam3d.io.store import check_name, digest

__all__ = [
    "SCENE_FILE",
    "USE_DEFAULT",
    "ModelError",
    "SceneError",
    "as_path",
    "check_name",
    "digest",
    "is_clutter",
    "kind_for",
    "printable",
    "replacing",
    "slug",
    "unquoted",
]
