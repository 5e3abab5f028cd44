"""The glTF container, as text or as GLB: its node tree and its arrays."""

import base64
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt
from pydantic.alias_generators import to_camel

from geosam3d.core.arrays import Array
from geosam3d.io.splat_formats.guards import Damaged, Unusable, file_within, parse_json

T = TypeVar("T")

GLB_START = struct.Struct("<4sIII4s")  # magic, version, file size, JSON size, chunk type
TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_MAX_JSON_BYTES = 1 << 29
_MAX_NODES = 2000


class _Property(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Buffer(_Property):
    uri: str | None = None


class _BufferView(_Property):
    buffer: NonNegativeInt
    byte_length: NonNegativeInt
    byte_offset: NonNegativeInt = 0
    byte_stride: Annotated[int, Field(ge=1, le=252)] | None = None


class _Accessor(_Property):
    component_type: Literal[5120, 5121, 5122, 5123, 5125, 5126]
    count: PositiveInt
    type: str
    buffer_view: NonNegativeInt | None = None
    byte_offset: NonNegativeInt = 0
    normalized: bool = False
    sparse: Any = None


class Primitive(_Property):
    attributes: dict[str, NonNegativeInt]
    indices: NonNegativeInt | None = None
    extensions: dict[str, dict[str, Any]] = {}
    extras: Any = None


class _MeshProperty(_Property):
    primitives: list[Primitive]


class _Node(_Property):
    mesh: NonNegativeInt | None = None
    children: list[NonNegativeInt] = []
    matrix: Annotated[list[float], Field(min_length=16, max_length=16)] | None = None
    translation: tuple[float, float, float] = (0, 0, 0)
    rotation: tuple[float, float, float, float] = (0, 0, 0, 1)
    scale: tuple[float, float, float] = (1, 1, 1)

    def parent_from_node(self) -> Array:
        from scipy.spatial.transform import Rotation

        if self.matrix:
            return np.reshape(self.matrix, (4, 4)).T
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(self.rotation).as_matrix() * self.scale, self.translation
        return matrix


class _SceneProperty(_Property):
    nodes: list[NonNegativeInt] = []


class _Root(_Property):
    scene: NonNegativeInt = 0
    scenes: list[_SceneProperty] = []
    nodes: list[_Node] = []
    meshes: list[_MeshProperty] = []
    accessors: list[_Accessor] = []
    buffer_views: list[_BufferView] = []
    buffers: list[_Buffer] = []
    extensions_required: list[str] = []


class Document:
    def __init__(self, path: Path) -> None:
        self._path, self._buffers = path, dict[int | Path, Array]()
        self._binary_start: int | None = None
        json_size = self.stored_bytes = path.stat().st_size  # grows by each file that is read for it
        with path.open("rb") as file:
            if file.peek(4)[:4] == b"glTF":
                _, version, size, json_size, _ = GLB_START.unpack(file.read(GLB_START.size))
                if version != 2:
                    raise Unusable(f"is glTF version {version}, and only 2 is known. Export it as glTF 2.0.")
                if not GLB_START.size + json_size <= size <= self.stored_bytes:
                    raise Damaged(f"its header promises {max(size, json_size):,} bytes of {self.stored_bytes:,}")
                self._binary_start = GLB_START.size + json_size + 8
            if json_size > _MAX_JSON_BYTES:
                raise Unusable(f"has over {_MAX_JSON_BYTES >> 20} MiB of JSON. Export it as GLB.")
            self.root = parse_json(_Root, file.read(json_size))

    def placed_meshes(self) -> Iterator[tuple[int, Array]]:
        """The meshes of the scene, depth first, each with its (4, 4) place. A file with no scene gives them all."""
        if not self.root.scenes:
            yield from ((mesh, np.eye(4)) for mesh in range(len(self.root.meshes)))
            return
        pending = [(index, np.eye(4)) for index in reversed(item(self.root.scenes, self.root.scene, "scene").nodes)]
        seen: set[int] = set()
        while pending:
            index, parent = pending.pop()
            if index in seen:
                raise Damaged(f"node {index} is its own ancestor, or has two parents")
            seen.add(index)
            if len(seen) > _MAX_NODES:
                raise Unusable(f"has over {_MAX_NODES:,} nodes. Export the splat alone.")
            node = item(self.root.nodes, index, "node")
            placed = node.model_fields_set & {"matrix", "translation", "rotation", "scale"}
            matrix = parent @ node.parent_from_node() if placed else parent
            pending += [(child, matrix) for child in reversed(node.children)]
            if node.mesh is not None:
                yield node.mesh, matrix

    def stored(self, index: int, width: int) -> Array:
        """(count, width): an accessor's numbers as they lie in the file. It takes no memory."""
        accessor = item(self.root.accessors, index, "accessor")
        if accessor.buffer_view is None or accessor.sparse is not None:
            raise Unusable("has sparse or compressed arrays. Export it again without compression.")
        view = item(self.root.buffer_views, accessor.buffer_view, "buffer view")
        data = self._buffer(view.buffer)[view.byte_offset :][: view.byte_length][accessor.byte_offset :]
        kind = np.dtype(_COMPONENTS[accessor.component_type])
        row = width * kind.itemsize
        stride = view.byte_stride or row
        if accessor.type != TYPES[width] or stride < row or (accessor.count - 1) * stride + row > len(data):
            raise Damaged(f"accessor {index} does not hold {accessor.count:,} of {TYPES[width]}")
        return np.ndarray((accessor.count, width), kind, data, strides=(stride, kind.itemsize))

    def floats(self, index: int, width: int, rows: Array | slice) -> Array:
        values = self.stored(index, width)[rows]
        if self.root.accessors[index].normalized and values.dtype.kind != "f":
            return np.asarray(np.maximum(values / np.iinfo(values.dtype).max, -1))
        return values.astype(np.float32, copy=False)

    def _buffer(self, index: int) -> Array:
        if index not in self._buffers:
            self._buffers[index] = self._load(item(self.root.buffers, index, "buffer").uri)
        return self._buffers[index]

    def _load(self, uri: str | None) -> Array:
        if uri is None:
            if self._binary_start is None:
                raise Damaged("a buffer names no file")
            return self._mapped(self._path)[self._binary_start :]
        if uri.startswith("data:"):
            return np.frombuffer(base64.b64decode(uri.partition(",")[2], validate=True), np.uint8)
        return self._mapped(file_within(self._path.parent, unquote(uri)))

    def _mapped(self, path: Path) -> Array:
        if path not in self._buffers:
            self._buffers[path] = np.asarray(np.memmap(path, np.uint8, "r"))
            self.stored_bytes += len(self._buffers[path]) * (path != self._path)
        return self._buffers[path]


def item(items: Sequence[T], index: int, what: str) -> T:
    if index >= len(items):
        raise Damaged(f"it refers to {what} {index}, which it lacks")
    return items[index]
