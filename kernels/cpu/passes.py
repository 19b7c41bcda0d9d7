"""Strips of vectors, and the passes over them that the operations share.

A pass never mixes lanes. So the same code serves when the lanes are 16 neighbours in
one row, and when they belong to 16 different rows.

Special values need no pass of their own. A masked logit's exponential is 0, so only a
fully masked row sums to 0. A NaN gives NaN, and so does +inf, through inf - inf. Either
makes the sum NaN, and so the whole row.
"""

import math
from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from . import functions, simd
from .machine import helper
from .sizes import LANES

where, maximum, exp = simd.where, simd.maximum, functions.exp

BLOCK = 32  # vectors summed plainly, before their sum is added with compensation


class Buffers(NamedTuple):
    """The operands, by their roles. One that a job lacks is never touched."""

    x: Any  # the first input
    dy: Any
    y: Any  # the output that has x's shape
    labels: Any
    losses: Any  # each row's loss, or the gradient of that


class Strip(NamedTuple):
    """Where some vectors lie: vector k starts at start + k * step."""

    start: Any
    step: int
    lane_stride: int  # from one lane to the next
    length: int
    full: int  # the vectors before this one use every lane
    lanes: int  # and the others this many


class Strips(NamedTuple):
    """The same elements of each operand."""

    x: Strip
    dy: Strip
    y: Strip


class Place(NamedTuple):
    """Some rows, from (outer, inner) on, and `n` of their elements from `first` on."""

    outer: int
    inner: int
    rows: int
    first: int
    n: int


class Tally(NamedTuple):
    """Two running sums: that of the exponentials, and one other.

    The maximum's own 1 is kept apart, because adding it would round a small rest away,
    and the maximum's log-softmax is -log1p(rest). Further ones, from ties, join the
    rest. What is `lost` is Kahan's compensation, without which a long sum drifts.
    Plain softmax has no such need, and counts everything in the rest.
    """

    one: Any
    rest: Any
    rest_lost: Any
    other: Any
    other_lost: Any


@intrinsic
def is_plain(_: Any, job: Any) -> Any:
    """Whether jobs.py marked the job as plain. It is known at compile time."""
    return types.boolean(job), lambda *_: simd.I1("plain" in job.fields)


@helper
def element(buffer: Any, layout: Any, outer: int, i: int, inner: int) -> Any:
    """A pointer to element i of a row."""
    at = outer * layout.outer + i * layout.along + inner * layout.inner
    return simd.advance(buffer, layout.offset + at)


@helper
def load(x: Strip, k: int, spare: Any) -> Any:
    """Vector k. The lanes that it does not use get `spare`."""
    at = simd.advance(x.start, k * x.step)
    if simd.likely((k < x.full) & (x.lane_stride == 1)):
        return simd.load(at)
    return simd.load_some(at, x.lane_stride, LANES if k < x.full else x.lanes, spare)


@helper
def keys(x: Strip, k: int, job: Any) -> Any:
    """Vector k as keys: beta * x is key * scale, with a positive scale."""
    value = load(x, k, simd.filled(x.start, -math.inf))
    if is_plain(job):
        return value
    return where(abs(value) < math.inf, value * job.sign, value)  # -inf stays -inf


@helper
def store(y: Strip, k: int, value: Any) -> None:
    at = simd.advance(y.start, k * y.step)
    if simd.likely((k < y.full) & (y.lane_stride == 1)):
        simd.store(at, value)
    else:
        simd.store_some(at, y.lane_stride, LANES if k < y.full else y.lanes, value)


@helper
def whole(x: Strip) -> Strip:
    """The strip, for a k that is known to be below `x.full`. No load then checks it."""
    return Strip(x.start, x.step, x.lane_stride, x.length, 2**63 - 1, LANES)


@helper
def highest(job: Any, x: Strip) -> Any:
    """Each lane's largest key; never -inf, which would turn masked logits into NaN."""
    max_val = simd.filled(x.start, 0)
    max_val = simd.by_precision(
        -3.4028234663852886e38, -1.7976931348623157e308, max_val
    )
    for k in range(0, x.full - 1, 2):  # in pairs, so that fewer steps wait in turn
        pair = maximum(keys(whole(x), k, job), keys(whole(x), k + 1, job))
        max_val = maximum(pair, max_val)
    for k in range(x.full & -2, x.length):
        max_val = maximum(keys(x, k, job), max_val)
    return max_val


@helper
def add(tally: Tally, ones: Any, rest: Any, ones_apart: bool) -> Tally:
    """Adds to the sum of the exponentials."""
    one = tally.one
    if ones_apart:
        ties = maximum((one + ones) - 1, 0)
        one, rest = (one + ones) - ties, rest + ties
    term = rest - tally.rest_lost
    total = tally.rest + term
    return Tally(one, total, (total - tally.rest) - term, tally.other, tally.other_lost)


@helper
def add_other(tally: Tally, value: Any) -> Tally:
    """Adds to the other sum, which may be infinite."""
    term = value - tally.other_lost
    total = tally.other + term
    lost = where(abs(total) < math.inf, (total - tally.other) - term, 0)
    return Tally(tally.one, tally.rest, tally.rest_lost, total, lost)


@helper
def add_exponentials(
    job: Any,
    strips: Strips,
    max_val: Any,
    tally: Tally,
    ahead: int,
    keep: bool,
    ones_apart: bool,
) -> Tally:
    """Adds each exp(beta * (x - maximum)). With `keep`, leaves it in y if it can.

    This pass is all arithmetic, so meanwhile it fetches what lies `ahead` of x and y:
    the next rows then find both in the cache. If nothing follows, pass 0: a prefetch
    from an unmapped page is harmless but slow.
    """
    x, y, zero = strips.x, strips.y, simd.splat(0, max_val)

    def exponential(x: Strip, k: int) -> Any:
        simd.prefetch(simd.advance(x.start, k * x.step + ahead))
        simd.prefetch(simd.advance(y.start, k * y.step + ahead))
        # Subtract, then scale: fused, a row of -1e10 would not cancel to 0.
        return exp(keys(x, k, job) - max_val, job)

    def count(y: Strip, k: int, value: Any, ones: Any, rest: Any) -> Any:
        if keep and simd.is_exact(y.start):
            store(y, k, value)
        if ones_apart:
            ones, value = (
                ones + where(value == 1, value, 0),
                where(value == 1, 0, value),
            )
        return ones, rest + value

    first, ones, rest = 0, zero, zero
    while True:
        for k in range(first, min(first + BLOCK, x.full)):
            ones, rest = count(whole(y), k, exponential(whole(x), k), ones, rest)
        first += BLOCK
        if first >= x.full:
            break
        tally, ones, rest = add(tally, ones, rest, ones_apart), zero, zero
    for k in range(x.full, x.length):
        if simd.HALVES and x.lanes <= LANES // 2:
            value = simd.lower_half(exponential(x, k))
        else:
            value = exponential(x, k)
        ones, rest = count(y, k, value, ones, rest)
        if k % BLOCK == BLOCK - 1:  # a tile's last few columns are never full
            tally, ones, rest = add(tally, ones, rest, ones_apart), zero, zero
    return add(tally, ones, rest, ones_apart)


@helper
def exponentials(job: Any, x: Strip, y: Strip, k: int, max_val: Any) -> Any:
    """Vector k of the exponentials again."""
    if simd.is_exact(y.start):
        return load(y, k, simd.splat(0, max_val))
    # An exponential kept in 16 bits would be rounded twice.
    return exp(keys(x, k, job) - max_val, job)


@helper
def pick_nothing(job: Any, buffers: Buffers, place: Place) -> Any:
    return simd.filled(buffers.x, 0)


@helper
def mend_nothing(job: Any, buffers: Buffers, place: Place, values: Any) -> None:
    return
