"""Users' own classes: loading them by name, and telling them apart in a cache.

A plug-in's key follows the files that define its class, and its public attributes: arrays, containers and dataclasses
by value, functions by their code, and the rest by `repr`.
"""

import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

import numpy as np

from geosam3d.core.errors import InputError

USE_DEFAULT = "default"  # in place of a model or an operator, it overrules what a scene remembers


def load_plugin(name: str) -> Any:
    """An instance of `module:Class` or `path/file.py:Class`, made without arguments."""
    source, _, attribute = name.rpartition(":")
    if not source or not attribute.isidentifier():
        raise InputError(f"Cannot read {name!r} as a plug-in. Write module:Class or path/file.py:Class.")
    try:
        return getattr(_module(source), attribute)()
    except Exception as error:  # it is the user's code, and may raise anything
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"Cannot load {name} ({cause}). Name a class that needs no arguments.") from error


def check_methods(plugin: object, role: str, *methods: str) -> None:
    if isinstance(plugin, type):
        raise InputError(f"{plugin.__name__} is a class. Pass an instance of it as the {role}.")
    if missing := [method for method in methods if not callable(getattr(plugin, method, None))]:
        raise InputError(f"{type(plugin).__name__} cannot be the {role}: it has no `{missing[0]}` method. Add one.")


def plugin_key(plugin: object) -> str:
    """Changes with the files that define its class, with its public settings, and with any `cache_key` of its own."""
    parts: list[object] = [type(plugin).__qualname__, getattr(plugin, "cache_key", None), _state(plugin)]
    for kind in type(plugin).__mro__:
        with suppress(TypeError, OSError):  # built in, or typed into an interpreter
            parts.append(Path(inspect.getfile(kind)).read_bytes())
        parts += [_compiled(each.__code__) for each in vars(kind).values() if inspect.isfunction(each)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _module(source: str) -> ModuleType:
    if not source.endswith(".py"):
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))  # an installed command does not look there by itself
        return importlib.import_module(source)
    path = Path(source).resolve()
    spec = importlib.util.spec_from_file_location(f"plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _compiled(code: Any) -> object:
    """What a function does, for classes that have no file."""
    constants = [_compiled(each) if inspect.iscode(each) else _plain(each) for each in code.co_consts]
    return code.co_code, code.co_names, constants


def _state(plugin: Any) -> object:
    names = [each.name for each in fields(plugin)] if is_dataclass(plugin) else getattr(plugin, "__dict__", {})
    return {name: _plain(getattr(plugin, name, None)) for name in sorted(names) if not name.startswith("_")}


def _plain(value: object) -> object:
    """`value` without addresses, which differ from run to run."""
    if isinstance(value, str | bytes | int | float | np.generic | PurePath | None):
        return value
    if hasattr(type(value), "__array__"):
        with suppress(TypeError, RuntimeError):  # a tensor with a gradient, or on a GPU
            array = np.asarray(value)
            return array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    if isinstance(value, dict):
        return [(_plain(key), _plain(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_plain(each)) for each in value)
    if is_dataclass(value):
        return type(value).__qualname__, _state(value)
    if inspect.isfunction(value):
        return value.__qualname__, _compiled(value.__code__)
    return re.sub(r"\b0x\w+", "", repr(value))
