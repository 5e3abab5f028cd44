"""HTML for Jupyter."""

import base64
import html
import io
from collections.abc import Iterable

from PIL import Image

from geosam3d.core.arrays import Array


def paragraph(text: str) -> str:
    """In a `pre`, where MathJax leaves dollar signs alone."""
    return f'<pre style="white-space: pre-wrap">{html.escape(text)}</pre>'


def figure(picture: Array, caption: str) -> str:
    return f"<div>{paragraph(caption)}{_image(picture)}</div>"


def figures(captioned: Iterable[tuple[Array, str]]) -> str:
    """Small, in rows."""
    style = "display: inline-block; vertical-align: top; width: 200px; margin: 4px"
    return "".join(f'<div style="{style}">{_image(picture)}{paragraph(text)}</div>' for picture, text in captioned)


def _image(picture: Array) -> str:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=85)
    encoded = base64.b64encode(file.getvalue()).decode()
    return f'<img style="max-width: 100%" alt="" src="data:image/jpeg;base64,{encoded}">'
