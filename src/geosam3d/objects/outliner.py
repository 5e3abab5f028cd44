"""Choosing what outlines things in 2D: SAM 2, a plug-in, or a folder of masks."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from geosam3d.core.arguments import as_path
from geosam3d.core.errors import InputError
from geosam3d.core.names import digest
from geosam3d.core.plugins import check_methods, load_plugin, plugin_key
from geosam3d.io.manifest import Choice
from geosam3d.models import MaskModel, Sam2

# Open scenes share a model, whose compiled networks take most of a gigabyte.
_in_use: WeakValueDictionary[tuple[str, str], Sam2] = WeakValueDictionary()


class Outliner:
    """Knows its key without loading SAM, which a scene with a cache may never need."""

    def __init__(
        self,
        sam: str | Path | None,
        mask_model: str | Path | MaskModel | None,
        device: str,
        frame_sizes: Callable[[], list[tuple[int, int]]],
    ) -> None:
        self._sam, self._device = sam or Sam2.DEFAULT, device
        self._own: MaskModel | None = None
        self.folder: Path | None = None  # of masks
        self.masks_key = ""  # follows the folder's contents
        if isinstance(mask_model, str | Path) and Path(mask_model).is_dir():
            from geosam3d.models.mask_folder import MaskFolder

            self.folder = Path(mask_model)
            self._own = masks = MaskFolder(self.folder, frame_sizes())
            self.masks_key = digest(masks.frames, masks.cache_key)
        elif isinstance(mask_model, str | Path):
            if not str(mask_model).rpartition(":")[2].isidentifier() or ":" not in str(mask_model):
                raise InputError(
                    f"There is no folder of masks at {mask_model}. Give one, or a plug-in as module:Class."
                )
            self._own = load_plugin(str(mask_model))
        else:
            self._own = mask_model
        if self._own is not None:
            check_methods(self._own, "mask model", "encode", "decode")
        self.key = model_key(self._sam) if self._own is None else plugin_key(self._own)

    @cached_property
    def model(self) -> MaskModel:
        if self._own is not None:
            return self._own
        key = self.key, self._device
        return _in_use.get(key) or _in_use.setdefault(key, Sam2(self._sam, self._device))

    @property
    def choice(self) -> Choice | None:
        """How a scene remembers it. None for the default."""
        if self.folder:
            return Choice(kind="masks", name=self.masks_key)
        if self._own is not None:
            return Choice(kind="plug-in", name=type(self._own).__name__)
        if isinstance(self._sam, Path) or as_path(self._sam).is_dir() or as_path(self._sam).is_absolute():
            return Choice(kind="weights", name="")
        return None if self._sam == Sam2.DEFAULT else Choice(kind="hub", name=self._sam)

    @property
    def is_sam(self) -> bool:
        return self._own is None

    @property
    def frames(self) -> list[int] | None:
        """The frames that it can outline, if not all."""
        return getattr(self._own, "frames", None)


def model_key(source: str | Path) -> str:
    """Tells models apart without putting a user's path into a scene."""
    return digest(str(Path(source).resolve()) if Path(source).is_dir() else str(source))
