"""The mask model and the operator of an open scene: those that the caller gives, or else those it remembers.

A scene may come from a stranger. So it can choose among what is built in, its own copy of a folder of masks and
SAM's official weights, but a plug-in or other weights are only ever named in a message.
"""

import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from geosam3d.core.arguments import as_path, check_type, unquoted
from geosam3d.core.errors import ModelError
from geosam3d.core.plugins import USE_DEFAULT, plugin_key
from geosam3d.core.progress import Listener, Notice
from geosam3d.io.manifest import Choice
from geosam3d.io.mask_pictures import copy_masks
from geosam3d.models import MaskModel
from geosam3d.objects.outliner import Outliner
from geosam3d.propagate import Operator
from geosam3d.propagate.operators import DEFAULT, OPERATORS, resolve_operator
from geosam3d.recon.capture import Capture

_OFFICIAL_SAM = re.compile(r"facebook/sam2[\w.-]*")


class Choices:
    """What the caller gives is loaded at once. What is remembered waits for a prompt, so exports never need it."""

    def __init__(
        self,
        capture: Capture,
        sam: str | Path | None,
        mask_model: str | Path | MaskModel | None,
        operator: str | Operator | None,
        device: str,
    ) -> None:
        self._capture, self._store, self._device = capture, capture.store, device
        self._sam = sam
        remembered = self._store.manifest.mask_model
        self._sam_is_replaced = remembered is not None and remembered.kind not in ("hub", "weights")
        self._given_outliner = None
        if mask_model or (sam and not self._sam_is_replaced):
            self._given_outliner = given_outliner(sam, mask_model, device, lambda: capture.frame_sizes)
        self._given_operator = given_operator(operator) if operator else None
        self._given_operator_key = _operator_key(self._given_operator) if self._given_operator else None

    @cached_property
    def outliner(self) -> Outliner:
        choice, given = self._store.manifest.mask_model, self._given_outliner
        if given and not (choice and choice.kind == "masks" and given.choice == choice):
            return given
        if choice is None:
            return self._outliner(None, None)
        if choice.kind == "masks":
            return self._outliner(None, self._store.masks_folder(choice.name))
        if choice.kind == "hub" and _OFFICIAL_SAM.fullmatch(choice.name):
            return self._outliner(choice.name, None)
        option = "--mask-model" if self._sam_is_replaced else "--sam"
        raise self._unavailable("mask model", choice, option)

    @cached_property
    def operator(self) -> Operator:
        choice = self._store.manifest.operator
        if self._given_operator is not None:
            return self._given_operator
        if choice is None:
            return OPERATORS[DEFAULT]
        if choice.kind == "built-in" and choice.name in OPERATORS:
            return OPERATORS[choice.name]
        raise self._unavailable("operator", choice, "--operator")

    @cached_property
    def operator_key(self) -> str:
        return self._given_operator_key or _operator_key(self.operator)

    def remember(self) -> None:
        """Have the scene keep what the caller gave."""
        if self._given_outliner and (folder := self._given_outliner.folder):
            self._store.keep_masks(self._given_outliner.masks_key, partial(copy_masks, folder))
        if changes := self._changes():
            if self._given_outliner and changes.get("mask_model"):
                self._given_outliner.model  # noqa: B018 (weights that cannot be loaded are not remembered)
            self._store.record_choices(changes)

    def announce(self, listener: Listener) -> None:
        """Say where the caller's choice and the scene's differ."""
        manifest = self._store.manifest
        for role, choice in self._changes().items():
            listener(
                Notice(
                    f"The scene's {role.replace('_', ' ')} is {_title(getattr(manifest, role))}. This time it is "
                    f"{_title(choice)}, which later commands and the app use only if you add --remember."
                )
            )
        if self._sam and not self._given_outliner:
            unused = f"The scene's mask model is {_title(manifest.mask_model)}, so the SAM weights are not used."
            listener(Notice(f"{unused} To use them, add --mask-model {USE_DEFAULT}."))

    def _changes(self) -> dict[str, Choice | None]:
        given: dict[str, Choice | None] = {}
        if self._given_outliner:
            given["mask_model"] = self._given_outliner.choice
        if self._given_operator is not None:
            given["operator"] = _operator_choice(self._given_operator)
        return {role: choice for role, choice in given.items() if choice != getattr(self._store.manifest, role)}

    def _outliner(self, sam: str | None, masks: Path | None) -> Outliner:
        return Outliner(sam, masks, self._device, lambda: self._capture.frame_sizes)

    def _unavailable(self, role: str, choice: Choice, option: str) -> ModelError:
        keyword = option.removeprefix("--").replace("-", "_")
        return ModelError(
            f"The {role} of {self._store.folder.name} is {_title(choice)}, which a scene cannot load by itself. Give "
            f"it again with {option} (in Python, {keyword}=). To change to the default for good, as the app needs, "
            f"run: geosam3d inventory SCENE {option} {USE_DEFAULT} --remember"
        )


def given_outliner(
    sam: str | Path | None,
    mask_model: str | Path | MaskModel | None,
    device: str,
    frame_sizes: Callable[[], list[tuple[int, int]]],
) -> Outliner:
    check_type(sam, str | Path | None, "`sam`", "Give a hub name or a folder. A model of your own is a `mask_model`.")
    if isinstance(mask_model, str | Path):
        mask_model = None if mask_model in ("", USE_DEFAULT) else as_path(mask_model)
    sam = unquoted(sam) if isinstance(sam, str) else sam
    return Outliner(None if sam == USE_DEFAULT else sam, mask_model, device, frame_sizes)


def given_operator(operator: str | Operator | None) -> Operator:
    if isinstance(operator, str):
        operator = None if operator == USE_DEFAULT else unquoted(operator)
    return resolve_operator(operator)


def _title(choice: Choice | None) -> str:
    return choice.title if choice else "the default"


def _operator_key(operator: Operator) -> str:
    # The index's version speaks for the default operator, so an upgrade that only rewords its file keeps every cache.
    return DEFAULT if operator == OPERATORS[DEFAULT] else plugin_key(operator)


def _operator_choice(operator: Operator) -> Choice | None:
    name = next((name for name, each in OPERATORS.items() if each == operator), None)
    if name is None:
        return Choice(kind="plug-in", name=type(operator).__name__)
    return None if name == DEFAULT else Choice(kind="built-in", name=name)
