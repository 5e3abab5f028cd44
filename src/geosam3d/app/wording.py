"""The library's and the validator's messages, in the words of someone who has only the page."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

# Only where the page has a remedy of its own. Elsewhere the command is the way out, and stays.
_REMEDIES = {
    r"For metres, give one known length: geosam3d scale.*": "For metres, give a real height or distance.",
    r"Give --mass or --density\.": "Give the real masses for a better one.",
    r"Make one with: geosam3d segment": "Click an object first.",
    r"Make one with: geosam3d reconstruct.*": "Delete what is left of it, and make it again.",
    r"reconstruct the scene again with --overwrite.*": "delete the scene and make it again.",
}
_TEXT = "needs 1 to 200 characters."
_FIELDS = {
    "metres": "That cannot be a real length. Give one above zero, and under 1,000 km.",
    "masses": "That cannot be a real mass. Give one above zero, and under a million tonnes.",
    "stride": "Take one frame in 1 or more.",
    "points": "That stroke is too long, or leaves the picture. Draw it again.",
    "files": "A file's name is too long. Rename it, and try again.",
    "title": f"A scene's name {_TEXT}",
    "category": f"A category {_TEXT}",
    "text": f"A search {_TEXT}",
    "new_name": f"An object's name {_TEXT}",
}


def for_the_page(message: str, *hidden: Path) -> str:
    """`hidden` are folders whose paths mean nothing to the reader."""
    for folder in hidden:
        message = message.replace(f"{folder}{os.sep}", "")
    for remedy, own in _REMEDIES.items():
        message = re.sub(remedy, own, message)
    return message


def invalid_request(errors: Sequence[Mapping[str, Any]]) -> str:
    field = next((part for error in errors for part in error["loc"] if part in _FIELDS), None)
    return _FIELDS.get(field or "", "The app cannot use what the page sent. Reload the page, and try again.")
