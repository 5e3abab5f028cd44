"""The PLY container: a text header, then one table for each element."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import BinaryIO

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.io.splat_formats.conversions import blocks
from geosam3d.io.splat_formats.guards import Damaged, Unusable

TYPE_NAMES = {
    "i1": ("char", "int8"),
    "u1": ("uchar", "uint8"),
    "i2": ("short", "int16"),
    "u2": ("ushort", "uint16"),
    "i4": ("int", "int32"),
    "u4": ("uint", "uint32"),
    "f4": ("float", "float32"),
    "f8": ("double", "float64"),
}
_TYPES = {name: code for code, names in TYPE_NAMES.items() for name in names}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_MAX_LINE = _MAX_HEADER = 1 << 16
_PADDING = 8  # bytes that a writer may leave after the last row


@dataclass
class Element:
    name: str
    count: int
    types: dict[str, str] = field(default_factory=dict)  # NumPy's code for each property
    has_lists: bool = False


class PlyFile:
    """Reads the header at once, and the tables when asked."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size
        self.comments: list[str] = []  # in lower case
        self.elements: dict[str, Element] = {}
        self._encoding = ""
        if file.readline(8).strip() != b"ply":
            raise Unusable("is not a PLY file: it does not start with 'ply'. Check its suffix, or export it again.")
        while (line := file.readline(_MAX_HEADER)).strip() != b"end_header":
            if not line or file.tell() > _MAX_HEADER:
                raise Damaged("its header does not end")
            self._declare([word.decode("latin-1") for word in line.split()])
        if not self._encoding:
            raise Damaged("its header has no format line")
        self._body = file.tell()

    def _declare(self, words: list[str]) -> None:
        element = next(reversed(self.elements.values()), None)
        match words:
            case [] | ["obj_info", *_]:
                pass
            case ["comment", *text]:
                self.comments.append(" ".join(text).lower())
            case ["format", encoding, _] if encoding in _BYTE_ORDERS:
                self._encoding = encoding
            case ["element", name, count] if count.isdecimal() and name not in self.elements:
                self.elements[name] = Element(name, int(count))
            case ["property", "list", _, _, _] if element:
                element.has_lists = True
            case ["property", kind, name] if element and kind in _TYPES and name not in element.types:
                element.types[name] = _TYPES[kind]
            case _:
                raise Damaged(f"its header has the unknown or repeated line {' '.join(words)[:60]!r}")

    @property
    def antialiased(self) -> bool:
        """As Brush, splat-transform and Postshot mark it. The last mark counts."""
        pattern = re.compile(r"(?:splatrendermode: ?|postshot\.anti_aliasing ?= ?|antialiased )(\w+)")
        marks = [mark[1] for mark in map(pattern.fullmatch, self.comments) if mark]
        return bool(marks) and marks[-1] in ("mip", "1")

    def check_size(self) -> None:
        """Refuses a header whose counts do not fit the file."""
        elements = [element for element in self.elements.values() if element.count]
        spare = self.size - self._body
        if self._encoding == "ascii":
            spare -= sum(2 * element.count * len(element.types) for element in elements) - 1
        else:
            spare -= sum(element.count * self._layout(element).itemsize for element in elements)
            if spare > _PADDING and not any(element.has_lists for element in elements):
                raise Damaged(f"it holds {spare:,} bytes more than its header declares")
        if spare < 0:
            raise Damaged(f"it lacks {-spare:,} of the bytes that its header promises")

    def rows(self, element: Element) -> Iterator[tuple[slice, Array]]:
        """An element's records, block by block."""
        self._seek(element)
        layout, lines = self._layout(element), self._lines()
        for rows in blocks(element.count):
            count = rows.stop - rows.start
            if self._encoding != "ascii":
                yield rows, np.frombuffer(self._file.read(count * layout.itemsize), layout, count)
                continue
            text = list(islice(lines, count))
            table = np.loadtxt(text, layout, comments=None, ndmin=1) if text else np.empty(0)
            if len(table) != count:
                raise Damaged(f"it has fewer rows than the {element.count:,} that its header promises")
            yield rows, table
        later = list(self.elements.values())[list(self.elements).index(element.name) + 1 :]
        if self._encoding == "ascii" and not any(other.count for other in later) and next(lines, None):
            raise Damaged(f"it has more rows than the {element.count:,} that its header declares")

    def _seek(self, target: Element) -> None:
        self._file.seek(self._body)
        for element in self.elements.values():
            if element.has_lists and element.count:
                raise Unusable("has list properties before or among its Gaussians. Export it as a standard splat PLY.")
            if element is target:
                return
            if self._encoding != "ascii":
                self._file.seek(element.count * self._layout(element).itemsize, os.SEEK_CUR)
            elif element.types:
                for _ in islice(self._lines(), element.count):
                    pass

    def _lines(self) -> Iterator[bytes]:
        return filter(bytes.strip, iter(lambda: self._file.readline(_MAX_LINE), b""))

    def _layout(self, element: Element) -> np.dtype[np.void]:
        return np.dtype([(name, _BYTE_ORDERS[self._encoding] + code) for name, code in element.types.items()])


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{index}" for index in range(count)]


def rest_names(element: Element) -> list[str]:
    """The harmonics above degree 0, in our order: term by term, where the file goes colour by colour."""
    count = sum(name.startswith("f_rest_") for name in element.types)
    names = numbered("f_rest", count)
    if count not in (0, 9, 24, 45) or not element.types.keys() >= set(names):
        raise Unusable(f"has {count} f_rest properties, which is no SH degree from 0 to 3. Export it with degree 3.")
    return [name for term in range(count // 3) for name in names[term :: count // 3]]


def floats(records: Array) -> Array:
    """(N, properties) float32, without a copy where the file allows."""
    names = records.dtype.names or ()
    return records.astype([(name, np.float32) for name in names], copy=False).view(np.float32).reshape(-1, len(names))
