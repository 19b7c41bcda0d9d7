"""Checks on the arguments of a call, made before any device is touched."""

import contextlib
import math
import operator
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from softmax_lab.call import arrays
from softmax_lab.core import TYPES, Operation, Problem, Variant
from softmax_lab.core.errors import WrongType
from softmax_lab.designs import registry


class Request:
    """A checked call. `operands` has its inputs, then an array or None per output."""

    def __init__(self, operation: Operation, given: Sequence, *settings: Any) -> None:
        axis, chosen, dtype, *options = settings
        library = arrays.library_of(given[0]) or arrays.NUMPY
        self.library, self.card = library, library.card(given[0])
        self.memory = "host" if self.card is None else "cuda"
        chosen = registry.DEFAULTS[self.memory] if chosen is None else chosen
        self.kernel = registry.resolve(chosen, operation)
        plain_type, self.count = self.kernel.design.plain_type, len(operation.inputs)
        x, in_type = _check_input(given[0], plain_type, operation.names[0])
        self.shape, self.axis = tuple(x.shape), check_axis(axis, x.ndim)
        types = in_type, _result_type(in_type, dtype)
        self.variant = Variant(operation, *types, operation.check(*options))
        self.operands = [x, *given[1:]]
        for k, each in enumerate(operation.operands[1:], 1):
            wanted = each.shape(self.shape, self.axis), self.variant.type_of(each)
            name = "out" if operation.outputs == (each,) else each.name
            if k < self.count:
                self.operands[k] = _check_input(given[k], wanted[1], name)[0]
            if self.operands[k] is not None:
                _check_match(self.operands[k], name, x, *wanted, k >= self.count)
        self.size = math.prod(self.shape)
        n = self.size if self.axis is None else self.shape[self.axis]
        self.kernel.check_takes(self.variant, n, self.memory)
        self.makers = []  # each output's place, and what makes it
        for k, each in enumerate(operation.outputs, self.count):
            shape = each.shape(self.shape, self.axis) if each.per_row else None
            kind = given[k] is not None, x, self.variant.type_of(each), shape
            self.makers.append((k, library.maker(*kind)))
            if not n and shape is not None and 0 not in shape:
                raise ValueError(f"The rows are empty, so they have no {each.name}.")
        if operation.check_values and self.card is None:  # a card would have to stall
            inputs = [*map(arrays.to_numpy, self.operands[: self.count])]
            operation.check_values(inputs, n, self.variant.options)

    @property
    def is_on_device(self) -> bool:
        """Whether the kernel's device has the memory that the arrays are in."""
        return self.kernel.design.traits.memory == self.memory and not self.kernel.role

    def dense(self) -> Problem:
        """The problem, if the arrays were contiguous."""
        return Problem.of_shape(self.variant, self.shape, self.axis)

    def make_outputs(self) -> list[Any]:
        filled = self.operands
        for k, make in self.makers:
            filled[k] = make(filled[0] if filled[k] is None else filled[k])
        return filled[self.count :]

    def raw(self) -> list[Any]:
        """Each operand as a NumPy or CuPy array with as many axes as the first."""
        raws = map(self.library.raw, self.operands)
        along = (slice(None),) * (self.axis or 0) + (None,)
        return [a if a.ndim == len(self.shape) else a[along] for a in raws]


def check_axis(axis: Any, ndim: int) -> int | None:
    """The axis counted from the front, or None for the whole array."""
    if axis is None:
        return None
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"axis must be one integer or None, not {axis!r}.")
    index, axes = operator.index(axis), max(ndim, 1)
    if not -axes <= index < axes:
        raise AxisError(index, ndim, f"choose an axis from {-axes} to {axes - 1}")
    return index % axes if ndim else None


def check_dtype(dtype: Any) -> str:
    """The name of a float type, from NumPy's or PyTorch's way to give it."""
    name = str(dtype).removeprefix("torch.")
    with contextlib.suppress(TypeError, ValueError):
        name = name if name in TYPES or dtype is None else np.dtype(dtype).name
    if name not in TYPES:
        raise WrongType(f"dtype must be one of {', '.join(TYPES)}, not {dtype!r}.")
    return name


def _result_type(in_type: str, dtype: Any) -> str:
    wanted = in_type if dtype is None else check_dtype(dtype)
    if wanted == in_type or (wanted == "float32" and TYPES[in_type].itemsize == 2):
        return wanted
    rule = f"widen 16-bit input to float32, not turn {in_type} into {wanted}"
    raise ValueError(f"dtype can only {rule}. Convert the input first.")


def _check_input(x: Any, plain_type: str, name: str = "x") -> tuple[Any, str]:
    """An input as an array, and the type that it counts as.

    Lists, integers and booleans count as `plain_type`, which may be an integer type.
    """
    x = x if arrays.library_of(x) else _from_python(x, plain_type, name)
    found, library = arrays.type_name(x), arrays.library_of(x)
    if plain_type not in TYPES and not found.startswith(("int", "uint")):
        raise WrongType(f"{name} must hold integers, not {found}.")
    if found in TYPES or found.startswith(("int", "uint", "bool")):
        return library.checked(x, name), found if found in TYPES else plain_type
    is_real = found.startswith(("float", "longdouble"))
    cause = f"No kernel takes {found}" if is_real else "The kernels need real numbers"
    cure = f"Convert it to one of {', '.join(TYPES)}."
    raise TypeError(f"{cause}, and {name} holds {found}. {cure}")


def on_host(x: Any, plain_type: str) -> np.ndarray:
    """An input as a NumPy array of the type that it counts as."""
    x, counts_as = _check_input(x, plain_type)
    return arrays.to_numpy(x).astype(counts_as, copy=False)


def _check_match(
    array: Any, name: str, first: Any, shape: tuple, type_name: str, written: bool
) -> None:
    """Raises unless a further array goes with the call's first input."""
    library = arrays.library_of(first)
    if arrays.library_of(array) is not library:
        kind = f"the same kind of array as the input ({library.name})"
        raise ValueError(f"{name} must be {kind}, not {type(array).__name__}.")
    library.checked(array, name, written)
    places, found = [library.card(k) for k in (array, first)], arrays.type_name(array)
    for what, given, wanted in (
        ("device", *("cpu" if card is None else f"cuda:{card}" for card in places)),
        ("shape", tuple(array.shape), shape),
        ("type", found if written or found in TYPES else type_name, type_name),
    ):
        ask = " Is axis= that of the classes?" * ((name, what) == ("labels", "shape"))
        if given != wanted:
            raise ValueError(f"{name} must have the {what} {wanted}, not {given}.{ask}")
    size = np.dtype(type_name).itemsize
    if written and _overlaps_itself(shape, library.byte_strides(array), size):
        cure = "Pass a copy of it."
        raise ValueError(f"{name} overlaps itself, as a broadcast array does. {cure}")


def _from_python(x: Any, plain_type: str, name: str) -> np.ndarray:
    if hasattr(x, "__cuda_array_interface__"):
        fault = "CUDA data must be an array of CuPy, PyTorch or Numba"
        cure = f"Pass cupy.asarray({name}), which copies nothing."
        raise TypeError(f"{fault}, not {type(x).__name__}. {cure}")
    try:
        array = np.asanyarray(_checked_items(x, name, 64))
    except ValueError as error:
        cure = "Pad the short ones with -inf."
        raise ValueError(f"The rows of {name} differ in length. {cure}") from error
    if plain_type not in TYPES:  # NumPy takes an empty list for floats
        return array if array.size else array.astype(plain_type)
    has_own_type = hasattr(x, "__array__")  # as a NumPy scalar or a pandas column has
    if has_own_type and array.dtype.name in TYPES:
        return array
    # An integer of over 64 bits makes NumPy hold all the numbers as objects.
    is_large = array.dtype == object and all(isinstance(v, Real) for v in array.flat)
    if not (is_large or array.dtype.kind in "biuf" or array.dtype.name in TYPES):
        return array
    try:
        with np.errstate(over="raise"):
            return array.astype(plain_type)
    except (FloatingPointError, OverflowError):
        cure = "Scale it down" if plain_type == "float64" else "cpu/tuned takes float64"
        fault = f"{name} holds a number too large for {plain_type}"
        raise ValueError(f"{fault}. {cure}.") from None


def _checked_items(x: Any, name: str, depth: int) -> Any:
    """An array in a list gets the checks that it gets alone, or its mask is lost."""
    if not arrays.library_of(x) and hasattr(x, "__array__"):
        x = np.asanyarray(x)
    if library := arrays.library_of(x):
        return arrays.to_numpy(library.checked(x, name))
    is_nested = isinstance(x, Sequence) and not isinstance(x, str | bytes)
    if not (depth and is_nested and set(map(type, x)) - {int, float}):
        return x
    return [_checked_items(v, f"{name}[{k}]", depth - 1) for k, v in enumerate(x)]


def _overlaps_itself(shape: tuple, strides: tuple[int, ...], itemsize: int) -> bool:
    axes = sorted((abs(s), n) for s, n in zip(strides, shape, strict=True) if n > 1)
    reach, nested = itemsize, True
    for stride, size in axes:
        nested &= stride >= reach
        reach += stride * (size - 1)
    if nested or 0 in shape:  # each axis steps over all smaller ones, as in any slice
        return False
    if math.prod(shape) * itemsize > reach:
        return True
    places = np.zeros(1, np.int64)
    for stride, size in axes:
        places = np.add.outer(np.arange(size) * stride, places).ravel()
    return bool((np.diff(np.sort(places)) < itemsize).any())
