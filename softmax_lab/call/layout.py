"""Folding arrays of any shape, and any axis, to (outside, n, inside).

These functions take NumPy or CuPy arrays alike.
"""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from softmax_lab.core import Layout, Problem, Variant, storage

Axis = tuple[int, tuple[int, ...]]  # its size, and its stride in each array


def module_of(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def address(array: Any) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


@contextlib.contextmanager
def folded(
    variant: Variant, given: Sequence[Any], axis: int | None, safe_in_place: bool
) -> Iterator[list[Any]]:
    """Like `fold`, but it copies what it must. The outputs are complete at the end.

    `given` has an array for each operand. One that is `per_row` keeps the axis, with
    length 1. An input of integers is converted to the type that it counts as.
    """
    operation, count = variant.operation, len(variant.operation.inputs)
    types = [storage(variant.type_of(each)) for each in operation.operands]
    arrays, outputs = list(given), range(count, len(given))

    def replace(k: int, like: Any) -> None:
        arrays[k] = module_of(like).empty_like(like, types[k], shape=given[k].shape)
        if k < count:
            arrays[k][...] = given[k]

    def clashes(x: Any, y: Any) -> bool:
        same = (address(x), x.strides, x.dtype) == (address(y), y.strides, y.dtype)
        low, high = overlap(x, y)
        return low < address(y) - address(x) < high and not (same and safe_in_place)

    for k in outputs:
        if not _is_plain(given[k], types[k]):
            replace(k, given[k])
    model = next((y for y in arrays[count:] if y.shape == given[0].shape), given[0])
    for k, x in enumerate(given[:count]):
        if not _is_plain(x, types[k]) or any(clashes(x, y) for y in arrays[count:]):
            replace(k, model)
    # Dense arrays with their axes in the same order always fold.
    for k in range(len(given)):
        if (views := fold(arrays, axis)) is not None:
            break
        replace(k, arrays[0] if k else model)
    yield views or fold(arrays, axis) or []
    for k in outputs:
        if arrays[k] is not given[k]:
            given[k][...] = arrays[k]


def _is_plain(array: Any, dtype: np.dtype) -> bool:
    """Whether it has this type, with every element on a multiple of its size."""
    places = (address(array), *array.strides)
    return array.dtype == dtype and not any(p % array.itemsize for p in places)


def fold(arrays: Sequence[Any], axis: int | None) -> list[Any] | None:
    """Views shaped (outside, n, inside), or None if three strides will not do.

    Rows are independent, so the other axes may be taken in any order. Here they are
    taken as the first array lies in memory, so that a transposed array folds too.
    """
    axes: list[Axis] = []
    for k, size in enumerate(arrays[0].shape):
        axes.append((size, tuple(a.strides[k] * (a.shape[k] > 1) for a in arrays)))
    along = _merge(axes if axis is None else [axes.pop(axis)])
    others = [] if axis is None else _merge(axes)
    if len(along) > 1 or len(others) > 2:
        return None
    unit = 1, (0,) * len(arrays)
    row = along[0] if along else unit
    if len(others) == 1 and 0 < abs(others[0][1][0]) < abs(row[1][0]):
        others.insert(0, unit)
    outer, inner = [*others, unit, unit][:2]
    strides = zip(outer[1], row[1], inner[1], strict=True)
    lengths = [row[0] if a.shape == arrays[0].shape else 1 for a in arrays]
    return [*map(view, arrays, [(outer[0], n, inner[0]) for n in lengths], strides)]


def _merge(axes: list[Axis]) -> list[Axis]:
    """Joins the axes that step through all the arrays as one longer axis would."""
    merged: list[Axis] = []
    for size, strides in sorted(axes, key=lambda axis: [-abs(s) for s in axis[1]]):
        if size > 1 and merged and merged[-1][1] == tuple(size * s for s in strides):
            merged[-1] = merged[-1][0] * size, strides
        elif size > 1:
            merged.append((size, strides))
    return merged


def view(array: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    if isinstance(array, np.ndarray):
        return np.lib.stride_tricks.as_strided(array, shape, strides)
    return sys.modules["cupy"].ndarray(shape, array.dtype, array.data, strides)


def problem_of(variant: Variant, views: Sequence[Any]) -> Problem:
    """Folded arrays where they lie. Along an axis of one they count as dense."""
    dense = Problem.dense(variant, *views[0].shape)

    def layout(a: Any, usual: Layout) -> Layout:
        steps = zip(a.shape, a.strides, usual.strides, strict=True)
        strides: Any = tuple(s // a.itemsize if n > 1 else u for n, s, u in steps)
        return Layout(strides, address(a) % 16 // a.itemsize)

    return Problem(variant, *dense.shape, tuple(map(layout, views, dense.layouts)))


def extent(array: Any) -> tuple[int, int]:
    """The array's first byte and the one after its last, relative to element 0."""
    steps = [(n - 1) * s for n, s in zip(array.shape, array.strides, strict=True)]
    low = sum(step for step in steps if step < 0)
    return low, sum(steps) - low + array.itemsize


def overlap(x: Any, y: Any) -> tuple[int, int]:
    """The arrays may overlap if y's address less x's lies strictly between these."""
    (x_low, x_high), (y_low, y_high) = extent(x), extent(y)
    return x_low - y_high, x_high - y_low
