"""YAML as people type it into a manifest."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

# In quotes, as "Copy as path" gives it. A backslash that is not doubled shows that it was pasted, not escaped.
_WINDOWS_PATH = re.compile(r'"((?:\d+:)?(?:[A-Za-z]:|\\\\[^\\"\n]+)\\(?!\\)[^"\n]*)"')


def without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Parsers keep the last of two equal keys, which would lose an object."""
    found: dict[Any, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is given twice in one entry")
        found[key] = value
    return found


def read_yaml(text: str, sections: tuple[str, ...]) -> Any:
    """All but a null value stays text, so an object may be called `no` or `007`.

    A top-level entry that is none of `sections` and has an anchor is only there to be referred to, and is left out.
    """
    loader = _TextLoader(text)
    anchors = loader.anchors  # the loader lets go of it at the document's end
    root = loader.get_single_node()
    if isinstance(root, yaml.MappingNode):
        root.value = [(key, node) for key, node in root.value if key.value in sections or node not in anchors.values()]
    return root and loader.construct_document(root)


class _TextLoader(yaml.BaseLoader):
    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        if not (path := _WINDOWS_PATH.match(self.buffer, self.pointer)):
            return super().scan_flow_scalar(style)
        start = self.get_mark()
        self.forward(len(path[0]))
        return yaml.ScalarToken(path[1], False, start, self.get_mark(), style)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        try:
            own, merged = [], []
            for (key, value), (key_node, value_node) in zip(self.construct_pairs(node, deep), node.value, strict=True):
                is_bare = isinstance(value_node, yaml.ScalarNode) and not value_node.style
                if is_bare and node.flow_style and not value:  # as in {text: red, round mug}
                    raise ValueError(f"{key!r} has no value")
                if key == "<<" and not key_node.style:
                    merged += value if isinstance(value, list) else [value]
                else:
                    own.append((key, None if is_bare and value in ("null", "Null", "NULL", "~") else value))
            if not all(isinstance(each, dict) for each in merged):
                raise ValueError("<< takes a mapping or a list of mappings, as in <<: *name")
            inherited = {key: value for each in reversed(merged) for key, value in each.items()}  # the first wins
            return inherited | without_repeats(own)
        except (ValueError, TypeError) as error:
            problem = str(error) if isinstance(error, ValueError) else "a value that starts with { needs quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from error
