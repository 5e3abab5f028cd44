"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

SceneFolder = Annotated[Path, Argument(metavar="SCENE", help="A scene folder.")]
Device = Annotated[
    Literal["auto", "cpu", "cuda", "mps"], Option(help="Where the networks run. With cuda, rendering does too.")
]
Preset = Annotated[Literal["draft", "default", "high"], Option(help="How much work the reconstruction gets.")]
Sam = Annotated[str | None, Option(envvar="GEOSAM3D_SAM", help="SAM 2 weights: a hub name or a folder.")]
Siglip = Annotated[str | None, Option(envvar="GEOSAM3D_SIGLIP", help="SigLIP 2 weights: a hub name or a folder.")]
MaskModel = Annotated[
    str | None, Option(metavar="FOLDER|module:Class", help="Your own masks, or your own 2D model, in place of SAM 2.")
]
Operator = Annotated[
    str | None, Option(metavar="NAME|module:Class", help="How labels spread. A wrong name lists the built-in ones.")
]
Remember = Annotated[
    bool, Option("--remember", help="Keep this --sam, --mask-model and --operator for later commands and the app.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there under that name.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
