"""What a kernel is asked to do, and what a back end is told to launch.

A plan is plain data, a pure function of a `Problem` and a `DeviceInfo`. So it can be
tested and printed without the device, and sent to a worker process.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from softmax_lab.core.operations import Operand, Variant
from softmax_lab.core.sources import Source

Triple = tuple[int, int, int]


class Layout(NamedTuple):
    """Where an operand's elements lie in a buffer that starts on a 16-byte boundary.

    Both fields count elements. The offset is the place of element (0, 0, 0). CUDA
    kernels get a pointer to that element itself, so it tells them only the alignment.
    """

    strides: Triple
    offset: int = 0


# A frozen dataclass takes three times as long to make, which a small call would notice.
@dataclass(unsafe_hash=True)
class Problem:
    """An operation along the middle axis of arrays shaped (outside, n, inside)."""

    variant: Variant
    outside: int
    n: int
    inside: int
    layouts: tuple[Layout, ...]  # one for each input, then one for each output

    @classmethod
    def dense(cls, variant: Variant, outside: int, n: int, inside: int = 1) -> Self:
        whole, operands = Layout((n * inside, inside, 1)), variant.operation.operands
        layouts = [Layout((inside, 0, 1)) if o.per_row else whole for o in operands]
        return cls(variant, outside, n, inside, tuple(layouts))

    @classmethod
    def of_shape(cls, variant: Variant, shape: tuple, axis: int | None) -> Self:
        """The fold of contiguous arrays. `axis` is counted from the front."""
        n = math.prod(shape) if axis is None else shape[axis]
        inside = 1 if axis is None or n == 1 else math.prod(shape[axis + 1 :])
        return cls.dense(variant, math.prod(shape) // (n * inside), n, inside)

    @property
    def options(self) -> Any:
        return self.variant.options

    @property
    def shape(self) -> Triple:
        return self.outside, self.n, self.inside

    @property
    def rows(self) -> int:
        return self.outside * self.inside

    @property
    def size(self) -> int:
        return self.rows * self.n

    def length_of(self, operand: Operand) -> int:
        return self.rows if operand.per_row else self.size

    def bytes_moved(self, operands: Iterable[Operand]) -> int:
        """The least memory traffic: each of these is read or written exactly once."""
        type_of = self.variant.type_of
        return sum(np.dtype(type_of(o)).itemsize * self.length_of(o) for o in operands)


@dataclass(frozen=True)
class DeviceInfo:
    """A device's name and limits. Sizes are in bytes."""

    api: str
    name: str
    driver: str
    kind: Literal["gpu", "cpu", "simulator"]
    units: int = 1  # multiprocessors, compute units or threads
    max_block: int = 1024
    max_groups: int = 2**31 - 1  # along one dimension of the grid
    max_shared: int = 48 * 1024
    max_buffer: int = 2**62
    cache: int = 0  # the last level, or 0 if the API does not say
    warp: int = 0  # 0 without shuffles or subgroup arithmetic
    float64: bool = True
    max_cluster: int = 1
    max_loop: int = 2**62  # rounds after which a driver ends a thread's loops


@dataclass(unsafe_hash=True)
class Launch:
    """One kernel launch. In `args` a string names a buffer; the rest are scalars.

    CUDA also takes a struct, as bytes. Vulkan binds the buffers in order, pushes the
    scalars as 32-bit words and sets specialisation constants 0, 1... to `block`.
    backends/cpu says what the fields mean on the CPU.
    """

    source: Source
    entry: str
    groups: tuple[int, ...]
    block: tuple[int, ...]
    args: tuple[Any, ...]
    defines: tuple[tuple[str, int | str], ...] = ()
    shared: int = 0  # bytes of dynamic shared memory, in CUDA


@dataclass
class Plan:
    """Launches, in order, on the buffers of the operands and on scratch buffers."""

    launches: tuple[Launch, ...]
    regime: str = ""
    why: str = ""
    # Each scratch buffer, as name: (elements, NumPy type).
    scratch: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    per_row: tuple[str, ...] = ()  # those of them that have one value for each row
