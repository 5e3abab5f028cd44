"""Writes the list of kernels that a first run compiles ahead. Run it after adding one or changing its arguments.

python -m tools.list_kernels
"""

import tempfile
from pathlib import Path
from unittest.mock import patch

import geosam3d as gs
from geosam3d.cli.reconstruct import DEMO_CLICK
from geosam3d.core.compiler import Kernel
from geosam3d.scene.precompile import KERNEL_LIST, line_for


def main() -> None:
    lines, load = {}, Kernel.compile

    def record(kernel: Kernel, signature: tuple) -> object:
        lines[line_for(kernel, signature)] = None
        return load(kernel, signature)

    with tempfile.TemporaryDirectory() as folder, patch.object(Kernel, "compile", record):
        scene = gs.reconstruct(gs.DEMO_CLIP, Path(folder, "scene"), preset="draft")
        scene.export.preview(scene.segment(DEMO_CLICK))
    KERNEL_LIST.write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main()
