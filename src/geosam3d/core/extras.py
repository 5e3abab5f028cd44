"""The packages that a plain install leaves out, since they are large and only side features need them."""

import platform
import re
import sys
from importlib.util import find_spec

from geosam3d.core.errors import MissingExtraError

_TORCH = "torch>=2.6"
# As in pyproject.toml. Each is imported by its own name.
EXTRAS = {
    "torch": (_TORCH,),
    "depth": (_TORCH, "transformers>=5,<6"),
    "evaluate": (_TORCH, "jinja2>=3.1", "matplotlib>=3.9"),
}


def lack_of(extra: str) -> str | None:
    """What is missing and how to add it, as the end of a sentence. None if the extra is installed."""
    missing = {name: each for each in EXTRAS[extra] if find_spec(name := re.split("[<>=]", each)[0]) is None}
    if not missing:
        return None
    if "torch" in missing and (sys.platform, platform.machine()) == ("darwin", "x86_64"):
        return "needs torch, which has no build for Intel Macs. Use another machine for it."
    # The packages are named one by one, which works whether this was installed from a clone, a git URL or a wheel.
    command = " ".join(["pip install", *(f'"{each}"' for each in missing.values())])
    in_a_clone = f'pip install ".[{extra}]"'
    return f"needs {', '.join(missing)}, which a plain install leaves out. Run: {command} (in a clone: {in_a_clone})"


def require(extra: str, feature: str) -> None:
    if lack := lack_of(extra):
        raise MissingExtraError(f"{feature} {lack}")
