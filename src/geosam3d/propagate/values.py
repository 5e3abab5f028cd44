"""Arrays or tensors: telling them apart without importing torch, checking them, and choosing what runs them."""

import sys
from typing import Any, TypeAlias

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.propagate.backend import Backend

Values: TypeAlias = Any  # a NumPy array or a torch tensor


def is_tensor(values: Values) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(values, torch.Tensor)


def backend_for(*inputs: Values) -> Backend:
    """The differentiable backend if any input is a tensor, and otherwise the NumPy one."""
    tensors = [values for values in inputs if is_tensor(values)]
    if not tensors:
        return Backend()
    from geosam3d.propagate.autograd import TensorBackend

    return TensorBackend(tensors)


def as_numpy(values: Values) -> Array:
    """The numbers alone, without gradients."""
    if is_tensor(values):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    return np.asarray(values)


def checked(values: Values, name: str, shape: tuple[int | None, ...]) -> Values:
    """`values` as an array or tensor of finite real numbers. None in `shape` stands for any size from 1 up."""
    try:
        numbers = as_numpy(values)
    except ValueError as error:
        raise InputError(f"`{name}` must be a rectangular array of numbers.") from error
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"`{name}` must hold real numbers, not {numbers.dtype}.")
    if numbers.ndim != len(shape) or any(
        size == 0 or wanted not in (None, size) for size, wanted in zip(numbers.shape, shape, strict=True)
    ):
        raise InputError(f"`{name}` must have shape {str(shape).replace('None', '1 or more')}, not {numbers.shape}.")
    if not np.isfinite(numbers).all():
        raise InputError(f"`{name}` holds NaN or infinity. Remove or replace those values.")
    return values if is_tensor(values) else numbers


def checked_positive(value: Values, name: str) -> Values:
    """A number or a 0-d tensor above zero."""
    if as_numpy(checked(value, name, ())) <= 0:
        raise InputError(f"`{name}` must be above zero, not {as_numpy(value)}.")
    return value
