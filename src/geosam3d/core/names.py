"""Users' text as names of objects and files, and short keys."""

import hashlib
import re
import unicodedata
from pathlib import Path, PurePosixPath

from geosam3d.core.arguments import check_type
from geosam3d.core.errors import InputError

MANIFEST = "scene.json"  # the file that makes a folder a scene
MAX_NAME = 200
_CLUTTER = (".ds_store", "thumbs.db", "desktop.ini", "train.cache", "val.cache")  # the last two are YOLO's


def digest(*parts: object) -> str:
    """A short key that follows the values of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def is_name(name: str) -> bool:
    return (
        bool(name.strip()) and len(name) <= MAX_NAME and not any(unicodedata.category(c) in ("Cc", "Cs") for c in name)
    )


def check_is_text(name: str) -> None:
    check_type(name, str, "An object's name", 'Give text, as in scene.save("mug", selection).')


def check_name(name: str) -> None:
    check_is_text(name)
    if not is_name(name):
        raise InputError(f"An object's name needs 1 to {MAX_NAME} characters and no control codes. Choose another.")


def check_category(category: str) -> None:
    check_type(category, str, "A category", 'Give text, as in category="mug".')
    if not is_name(category):
        raise InputError(f"A category needs 1 to {MAX_NAME} characters and no control codes. Choose another.")


def as_category(words: str) -> str:
    """Any text as a category: on one line, with single spaces, and no longer than a name."""
    plain = "".join(" " if unicodedata.category(each) in ("Cc", "Cs") else each for each in words)
    return unicodedata.normalize("NFC", " ".join(plain.split()))[:MAX_NAME].strip()


def default_category(name: str) -> str:
    """`name` without a trailing number, as in "mug-2" or "mug (2)", unless that leaves nothing."""
    return as_category(re.sub(r"[\s_#.-]*(\d+|\(\d+\))\s*$", "", name)) or as_category(name)


def folded(text: str) -> str:
    """The same for texts that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).split())


def printable(text: object) -> str:
    """Without the control codes that would steer a terminal, or the stray bytes that JSON cannot hold."""
    return "".join(each if each.isprintable() else " " for each in str(text))


def is_clutter(name: str) -> bool:
    """Whether a file is one that file managers and trainers drop beside the user's, and make again."""
    return name.lower() in _CLUTTER or name.startswith("._")


def safe_file_name(name: str) -> str:
    """A name that every file system takes as one visible file, and that sorts as `name` does."""
    path = PurePosixPath(re.sub(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[.\s]', "_", name))
    stem = path.stem.encode(errors="replace")[:180].decode(errors="ignore")
    is_device = re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)\s*(\.|$)", stem)  # on Windows
    return f"{'_' if is_device else ''}{stem}{path.suffix}"


def slug(name: str) -> str:
    """The letters and digits of a user's text, as a file's name."""
    return safe_file_name(hyphenated(name, ascii_only=False) or "object")


def hyphenated(name: str, ascii_only: bool) -> str:
    return re.sub(r"[^a-z0-9]+" if ascii_only else r"\W+", "-", name.lower())[:40].strip("-")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
