"""Sixteen floats as one Numba value, with the arithmetic of a float.

Numba's auto-vectoriser gives up on loops that carry sums, skip work or gather. Kernels written on `Lanes` always
become SIMD code, and LLVM splits each operation to fit the CPU: AVX-512, AVX2, SSE or NEON.
The functions here can be called from compiled code only. Loads and stores are not bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from geosam3d.core.parallel import inlined

LANES = 16
# Numba's stubs count the typing context among the caller's arguments.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
Lanes: TypeAlias = Any

_INT = ir.IntType(32)
_FLOATS, _INTS, _BITS = (ir.VectorType(element, LANES) for element in (ir.FloatType(), _INT, ir.IntType(1)))
_FLAGS = ("nsz", "arcp", "contract")


def _vector_type(name: str, llvm_type: Any) -> Any:
    numba_class = type(name, (types.Type,), {"__module__": __name__})
    globals()[name] = numba_class  # Numba's cache pickles types by name

    def model(manager: Any, numba_type: Any) -> Any:
        return models.PrimitiveModel(manager, numba_type, llvm_type)

    register_model(numba_class)(model)
    return numba_class(name)


_lanes = _vector_type("FloatLanes", _FLOATS)
_mask = _vector_type("MaskLanes", _BITS)


def _widen(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type in (_lanes, _mask):
        return value
    single = builder.insert_element(_FLOATS(None), context.cast(builder, value, numba_type, types.float32), _INT(0))
    return builder.shuffle_vector(single, single, _INTS([0] * LANES))


def _llvm(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), args, fastmath=flags)


def _operation(arity: int, result: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic that widens scalar arguments to lanes, then calls `emit(builder, *vectors)`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *(_widen(context, builder, *pair) for pair in zip(args, signature.args, strict=True)))

    typers: dict[int, Callable[..., Any]] = {
        1: lambda _, a: (result(a), generate),
        2: lambda _, a, b: (result(a, b), generate),
        3: lambda _, a, b, c: (result(a, b, c), generate),
    }
    return intrinsic(typers[arity])


def _operator(symbols: list[Any], operand: Any, result: Any, emit: Callable[..., Any]) -> None:
    operation = _operation(2, result, emit)
    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: operation(a, b)) if operand in (a, b) else None
        )


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=_FLAGS)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _unary(name: str) -> Any:
    return _operation(1, _lanes, lambda builder, a: _llvm(builder, f"{name}.v{LANES}f32", _FLOATS, a))


_operator([operator.add, operator.iadd], _lanes, _lanes, _arithmetic("fadd"))
_operator([operator.sub, operator.isub], _lanes, _lanes, _arithmetic("fsub"))
_operator([operator.mul, operator.imul], _lanes, _lanes, _arithmetic("fmul"))
_operator([operator.truediv], _lanes, _lanes, _arithmetic("fdiv"))
_operator([operator.lt], _lanes, _mask, _comparison("<"))
_operator([operator.gt], _lanes, _mask, _comparison(">"))
_operator([operator.and_, operator.iand], _mask, _mask, lambda builder, a, b: builder.and_(a, b))

spread = _operation(1, _lanes, lambda builder, a: a)
where = _operation(3, _lanes, lambda builder, mask, a, b: builder.select(mask, a, b))
# Both return `b` where `a` is NaN, so clamping also cleans.
lower = _operation(2, _lanes, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
upper = _operation(2, _lanes, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
root, magnitude, floor = _unary("sqrt"), _unary("fabs"), _unary("floor")
anywhere = _operation(
    1,
    types.boolean,
    lambda builder, mask: builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(LANES)(0)),
)
total = _operation(
    1,
    types.float32,
    lambda builder, a: _llvm(
        builder, f"vector.reduce.fadd.v{LANES}f32", ir.FloatType(), ir.FloatType()(-0.0), a, flags=("reassoc",)
    ),
)
_power_of_two = _operation(
    1,
    _lanes,
    lambda builder, whole: builder.bitcast(
        builder.shl(builder.add(builder.fptosi(whole, _INTS), _INTS([127] * LANES)), _INTS([23] * LANES)), _FLOATS
    ),
)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [
        context.cast(builder, value, value_type, types.intp)
        for value, value_type in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _is_plain(array: Any, dtype: Any) -> bool:
    return bool(array.dtype == dtype and array.layout == "C")


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes that start at `array[index]`, for a C-ordered float32 array and a tuple index."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, args), _FLOATS.as_pointer())
        return builder.load(pointer, align=4, typ=_FLOATS)

    return (_lanes(array, index), generate) if _is_plain(array, types.float32) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, args), _FLOATS.as_pointer())
        builder.store(_widen(context, builder, args[2], signature.args[2]), pointer, align=4)
        return context.get_dummy_value()

    return (types.none(array, index, value), generate) if _is_plain(array, types.float32) else None


@intrinsic
def gather_bytes(_: Any, array: Any, index: Any, offsets: Any) -> Any:
    """The four bytes, lowest first, of the uint32 values that lie `offsets` past `array[index]`."""
    result = types.UniTuple(_lanes, 4)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        base, whole, words = _address(context, builder, signature, args), builder.fptosi(args[2], _INTS), _INTS(None)
        for lane in map(_INT, range(LANES)):
            word = builder.load(builder.gep(base, [builder.extract_element(whole, lane)]))
            words = builder.insert_element(words, word, lane)
        shifted = (builder.lshr(words, _INTS([shift] * LANES)) for shift in (0, 8, 16, 24))
        parts = [builder.sitofp(builder.and_(part, _INTS([255] * LANES)), _FLOATS) for part in shifted]
        return context.make_tuple(builder, result, parts)

    return (result(array, index, offsets), generate) if _is_plain(array, types.uint32) else None


@inlined
def exp2(power: Lanes) -> Lanes:
    """2 ** power to a relative error of 1e-5, for powers under 127."""
    power = upper(power, -60.0)
    whole = floor(power)
    x = power - whole
    return _power_of_two(whole) * (1.0 + x * (0.69304484 + x * (0.24128021 + x * (0.05224247 + x * 0.01342668))))
