"""`cupy/tuned`: when each regime is taken, and what it launches.

The aim is always to hold each row on the chip between one read and one write, in
blocks small enough that an SM has several: while one block adds up, the others load.
"""

import functools
import math
import operator
import struct
from typing import Any

import numpy as np

from softmax_lab.core import DeviceInfo, Launch, Plan, Problem, Variant, sources
from softmax_lab.core.softmax import BACKWARD, CROSS_ENTROPY, LOSS, LOSS_BACKWARD
from softmax_lab.core.types import TYPES, ceil_div, power_of_two, round_down

# Which operands are the kernels' x, y, other and per_row: see task.cuh.
_ROLES = {BACKWARD: (0, 2, 1, 2), CROSS_ENTROPY: (0, 2, 1, 3), LOSS: (0, 0, 1, 2)}
_ROLES[LOSS_BACKWARD] = 0, 3, 1, 2


@functools.lru_cache(maxsize=256)
class _Kind:
    """What follows from the operation, its types and its options, for any shape."""

    def __init__(self, variant: Variant) -> None:
        operation, options = variant.operation, variant.options._asdict()
        self.in_roles = operator.itemgetter(*_ROLES.get(operation, (0, 1, 0, 1)))
        self.names = self.in_roles(operation.names)
        self.size = TYPES[variant.in_type].itemsize
        self.out_width = 16 // TYPES[variant.out_type].itemsize
        self.inputs = 2 if operation == BACKWARD else 1  # held for each element
        self.is_loss, self.real = "labels" in self.names, variant.real
        beta, smoothing = options.get("beta", 1), options.get("label_smoothing", 0)
        scale = beta if operation == BACKWARD else 2 * (abs(beta) or 1)
        self.fill = getattr(variant.options, "fill", float)  # only softmax reads it
        reals = scale, scale / math.log(2), smoothing, 1 - smoothing
        self.constants = options.get("ignore_index", 0), *reals
        self.pack = struct.Struct(f"16q6{np.dtype(self.real).char}8x").pack  # a Task
        log = options.get("log", operation != LOSS_BACKWARD)
        self.sums = 5 if log and smoothing else 3  # in `struct Stats`
        named: Any = {"IN": variant.in_type, "OUT": variant.out_type, "LOG": int(log)}
        named |= {"real": "double" if self.size == 8 else "float"}
        named |= {"OPERATION": operation.name.upper(), "SMOOTH": int(self.sums == 5)}
        self.defines = *named.items(), ("SIGN", (beta > 0) - (beta < 0))

    def unit(self, width: int) -> int:
        """The packs that make 16 registers. A thread holds 16, 32 or at a pinch 48."""
        return (4 if width > 1 else 64 // max(self.size, 4)) // self.inputs


def plan(p: Problem, card: DeviceInfo) -> Plan:
    """The first regime that suits the problem. One that does not gives None."""
    job, (_, along, inner) = _Job(p, card), p.layouts[0].strides
    runs_across = p.inside > 1 and abs(inner) < abs(along)  # neighbours differ in row
    if runs_across and job.splits_sectors() and (found := job.panel("PLANES")):
        return found
    # A plane too small to occupy a block is better taken as strided rows.
    if runs_across and not (p.n > 32 and p.n * p.inside < 256):
        return job.column() if p.n <= 32 else job.tile()
    short = p.n < 192 and (job.panel("ROWS") if job.is_shifted else job.tiny())
    return short or job.held_row() or job.read_twice()


@functools.lru_cache(maxsize=1024)  # a call on a new shape would feel this search
def _holders(kind: _Kind, packs: int, clusters: int, *row: Any) -> tuple | None:
    """The regime, who holds a row, threads to a row and to a block, and definitions."""
    unit, shifted = kind.unit(row[0]), row[2]
    if packs <= 32 * 2 * unit:
        # Two or three packs a lane keep enough loads in flight and spread a row's fixed
        # costs. But it takes eight lanes side by side to read a whole cache line.
        # The loss has higher fixed costs, so it takes half as many.
        fewest = (8 if packs >= 8 else min(power_of_two(packs), 4)) >> kind.is_loss
        wanted = ceil_div(packs, unit if kind.is_loss else ceil_div(3 * unit, 4))
        lanes = min(max(power_of_two(wanted), fewest, 8 * shifted), 32)
        held = max(ceil_div(packs, lanes), 1)
        held = held if held <= 8 else 4 * ceil_div(held, 4)
        own = _slice(*row, lanes, held, 256, 4 if held * kind.inputs <= 8 else 2)
        return "warp", f"{lanes} of a warp's lanes", lanes, 128, own
    # Each way has the packs that a thread holds, the most threads, and the blocks.
    ways = [(unit, 256, 1), (2 * unit, 512 if clusters > 1 else 1024, 1)]
    if (blocks := min(power_of_two(ceil_div(packs, 2 * unit * 256)), clusters)) > 1:
        # Holding more keeps the blocks small, but a thread then computes for
        # longer, and with 16-bit data it has twice as much to compute.
        roomy = 512 if kind.size == 2 else 256
        ways += [(2 * unit, roomy, blocks), (3 * unit, 768, blocks)]
    for held, most, blocks in ways:
        if (threads := 32 * ceil_div(packs, 32 * held * blocks)) <= most:
            # These launch bounds leave a thread room for what it holds.
            small = 512, 2 if shifted or kind.is_loss else 3
            bounds = {unit: small, 2 * unit: (1024, 1), 3 * unit: (768, 1)}[held]
            own, words = _slice(*row, 32, held, *bounds, blocks), f"{blocks} blocks"
            who = ("cluster", words) if blocks > 1 else ("block", "one block")
            return *who, threads * blocks, threads, own
    return None


def _slice(*values: int) -> dict:
    names = "WIDTH RAGGED SHIFTED NESTED LANES PACKS THREADS RESIDENT CLUSTER"
    return dict(zip(names.split(), map(int, values), strict=False))


class _Job:
    """A problem for a card, with a method for each regime."""

    def __init__(self, p: Problem, card: DeviceInfo) -> None:
        self.p, self.card, self.kind = p, card, (kind := _Kind(p.variant))
        self.layouts = kind.in_roles(p.layouts)
        self.whole = self.layouts[: 1 + kind.inputs]  # those with a value each element
        # A row's start is made up of an offset and two strides.
        (x, x_offset), lag, outer, inner = self.whole[0], 0, p.outside > 1, p.inside > 1
        is_wide = x[1] == 1
        for s, offset in self.whole[1:]:
            lags = offset - x_offset, (s[0] - x[0]) * outer, (s[2] - x[2]) * inner
            lag, is_wide = math.gcd(lag, *lags), is_wide and s[1] == 1
        # Shifted rows meet 16-byte boundaries at different elements in two arrays.
        self.is_shifted = shifted = is_wide and lag % kind.out_width != 0
        if shifted and p.n < 64:  # it would be mostly leftovers
            shifted = is_wide = False
        width = 16 // kind.size if is_wide else 1
        # A ragged row is one that may start or end between two wide accesses.
        ends = math.gcd(p.n, x_offset, x[0] * outer, x[2] * inner)
        self.row = width, shifted or ends % width != 0, shifted, inner
        self.packs = p.n // width - 2 * shifted  # the most that a row has

    def tiny(self) -> Plan | None:
        p, row_bytes = self.p, self.p.n * self.kind.size
        suits = row_bytes < 128 and p.n % self.row[0] and p.inside == 1
        if not suits or any(each != ((p.n, 1, 1), 0) for each in self.whole):
            return None
        block, step = 128 if p.n <= 32 else 64, 1 if p.n <= 12 else 4
        rounds = max(64 // (row_bytes * self.kind.inputs), 1)
        rounds = ceil_div(24, row_bytes) if self.kind.is_loss else rounds
        held = step * ceil_div(p.n, step)  # nearby lengths share their compiled code
        own = dict(THREADS=block, ROUNDS=rounds, HELD=held, SHORTEST=held - step + 1)
        why = f"rows of {p.n} are too short for vector loads of their own"
        return self.plan("tiny", why, (ceil_div(p.rows, block * rounds), block), own)

    def held_row(self) -> Plan | None:
        packs = self.packs if self.packs <= 256 else 32 * ceil_div(self.packs, 32)
        if not (found := _holders(self.kind, packs, self.card.max_cluster, *self.row)):
            return None
        regime, holders, team, block, own = found
        why = f"a row of {self.p.n:,} fits the registers of {holders}"
        return self.plan(regime, why, (ceil_div(self.p.rows * team, block), block), own)

    def read_twice(self) -> Plan:
        rows, n, held = self.p.rows, self.p.n, 2 * self.kind.unit(self.row[0])
        slices, count = (ceil_div(self.packs, held * k) for k in (512, 256))
        own = _slice(*self.row, 32, held, 1024, 1)
        # A running sum drifts each time that it is rescaled, so the slices are limited.
        if rows >= self.card.units and slices <= 24:
            own["THREADS"], part = 512, f"{held * 1024 / self.packs:.0%}"
            why = f"a block holds {part} of a row of {n:,}, and reads the rest twice"
            return self.plan("overflow", why, (rows, 512, np.int32(slices - 2)), own)
        why = f"a row of {n:,} fits no block or cluster of this card"
        grid = rows * count, 256, np.int32(count)
        return self.plan("split", why, grid, own, 0, count, 1, grid)

    def panel(self, form: str) -> Plan | None:
        """`form` is PLANES or ROWS. Planes that are too large are taken as LINES."""
        (outside, n, inside), kind, (x, y, *_) = self.p.shape, self.kind, self.whole
        out_size, strides = 16 // kind.out_width, [each.strides for each in self.whole]
        apart = x != y or out_size > kind.size
        room = min(self.card.max_shared // 6, 38_000)  # in bytes, and then in elements
        room //= kind.size * kind.inputs + apart * out_size
        width, k = (inside, 0) if form == "PLANES" else (1, 2 * (inside > 1))
        span, down = max(1, *(s[k] for s in strides)), ceil_div(n * width, room - 8)
        # A tile cannot load pairs from a few 16-bit columns, so they get a cluster.
        most = self.card.max_cluster if kind.size == 2 and inside <= 8 else 1
        fits = down <= most and y.strides[k] == n * width >= span / 2
        fits &= all(s[1] == width and (width == 1 or s[2] == 1) for s in strides)
        count, columns = max(room // span, 1), 0
        if not fits and n <= 32 and all(s[2] == 1 for s in strides):
            form, k, width, down, columns = "LINES", 2, 1, 1, round_down(room // n | 16)
            count = 16 * ceil_div(inside, 16 * ceil_div(inside, columns))  # evenly
        is_small = k and n * inside < 4096  # a plane would leave its block idle
        if is_small or min(map(min, strides)) < 1 or not (fits or columns):
            return None
        # Few columns get more lanes, or a warp's planes would meet in the same banks.
        is_banked = form == "ROWS" or (not columns and width < 8 and n % 16 == 0)
        held = 8 if is_banked and n < 192 else 2 * kind.unit(1)
        team, across = power_of_two(ceil_div(n, down * held)), ceil_div(inside, count)
        warps = ceil_div(count * width * team, 32)  # of work, to be dealt out evenly
        block = 256 if columns else 32 * ceil_div(warps, ceil_div(warps, 8))
        lags = [s[1] % 8 if columns else 0 for s, _ in self.layouts]
        own: Any = dict(X_STRIDE=lags[0], Y_STRIDE=lags[1], OTHER_STRIDE=lags[2])
        own |= dict(FORM=form, NESTED=int(inside > 1), APART=int(apart), CLUSTER=down)
        known = columns or width * (width <= 8)  # other widths share their code
        own |= dict(ROOM=room, COLUMNS=known, THREADS=block, TEAM=team)
        blocks = outside * across if k else ceil_div(outside, count) * down
        grid = blocks, block, struct.pack("4i", count, across, *divmod(n, down))
        why = "the data is misaligned, so each block copies its part to shared memory"
        return self.plan("panel", why, grid, own | {"HELD": ceil_div(n, down * team)})

    def column(self) -> Plan:
        p, kind = self.p, self.kind
        width = self.column_width(min(2 * kind.size, 8) if kind.is_loss else 8)
        own = self.strip(width, p.n if p.n <= 4 else 4 * ceil_div(p.n, 4), 1, 0)
        why = f"a thread can hold whole columns of {p.n}"
        return self.plan("column", why, (ceil_div(p.rows, 128 * width), 128), own)

    def tile(self) -> Plan:
        """Each thread holds `held` accesses of `width` columns, `lines` lines apart.

        It takes one read if a cluster's tiles cover a column, and otherwise two.
        """
        p, size, clusters = self.p, self.kind.size, self.card.max_cluster
        # Two columns a thread: each further one has its own sums to exchange.
        is_whole = p.inside <= 64
        width = self.column_width(min(2 * size, 8), is_whole)
        skewed = int(width * size == 2 and p.inside > 8 and self.are_in_step())
        width, is_split = width + skewed, not is_whole and self.splits_sectors()
        filling = max(power_of_two(p.n * p.inside // (48 * width)), 4)  # a small block
        held = min(128 // max(width * size, 4) // self.kind.inputs, filling)
        unit = 2 if skewed or p.inside % width else 1  # lines that make whole packs

        def tiles_down(columns: int, threads: int) -> int:
            return ceil_div(p.n, threads * width // columns // unit * unit * held)

        def tiling(columns: int, lines: int, abreast: int) -> tuple:
            across = abreast * ceil_div(p.inside, (columns - skewed) * abreast)
            if is_split:  # these tiles are wide, so the last must not be nearly empty
                columns = width * ceil_div(ceil_div(p.inside, across) + skewed, width)
            down, threads = ceil_div(p.n, held * lines), columns * lines // width
            shape = struct.pack("4i", columns - skewed, lines, across, down)
            return p.outside * across * down, 32 * ceil_div(threads, 32), shape

        # Each way has a tile's columns, its most threads, and the most tiles down.
        narrow = (p.inside | skewed) + skewed if is_whole else 32
        ways = [(narrow, 512, clusters), (narrow, 1024, clusters)]
        if is_split:  # each edge between two tiles is costly: see strip.cuh
            wide, clusters = 256 // size, min(clusters, 8)
            ways = [(2 * wide, 512, 1), (wide, 512, clusters), (wide, 1024, clusters)]
        fitting = [way[:2] for way in ways if tiles_down(*way[:2]) <= way[2]]
        twice = 64 if is_split and size == 2 else narrow, 512
        columns, threads = fitting[0] if fitting else twice
        up = power_of_two if fitting and not is_split else int
        lines = unit * ceil_div(p.n, up(tiles_down(columns, threads)) * held * unit)
        down, abreast = ceil_div(p.n, held * lines), 0
        if is_split and fitting:
            held = 2 * ceil_div(p.n, down * lines * 2)
            # The tiles that store together have a whole line, or else 1 KB of it. Large
            # clusters are slow, so tall ones go in pairs, unless that narrows them.
            across, few = ceil_div(p.inside, columns - skewed), 1024 // size // columns
            tall = 1 if down > 4 or across in (1, 3, 5, 7) else 2
            abreast = min(tall if down > 1 else few if across > 8 else across, clusters)
        grid = last = tiling(columns, lines, abreast or 1)
        if is_split and not fitting:  # the second read merges nothing, so it is flat
            abreast = min(ceil_div(p.inside, 512), 2, clusters)
            last = tiling(512, unit, abreast)
        team = min(round_down(grid[1] // columns), power_of_two(lines), 32)
        own = self.strip(width, held, lines, abreast) | dict(SKEWED=skewed, TEAM=team)
        slots = (lines | 1) + 1 + ((down | 1) if fitting and down > 1 else 0)
        shared = columns * slots * self.kind.sums * max(size, 4)
        if not fitting:
            why = f"columns that are {p.n:,} long fit no block or cluster of this card"
            return self.plan("tile_split", why, grid, own, shared, down, p.rows, last)
        holders = f"{down} blocks hold" if down > 1 else "a block holds"
        why = f"{holders} {columns} columns, each {p.n:,} long, in registers"
        return self.plan("tile", why, grid, own | {"CLUSTER": down}, shared)

    def strip(self, width: int, held: int, lines: int, abreast: int) -> dict:
        step = lines * max(abs(each.strides[1]) for each in self.whole)
        shape = dict(WIDTH=width, HELD=held, SKEWED=0, ABREAST=abreast, CLUSTER=1)
        return shape | {"THREADS": 1024, "STEP": "int" if step < 2**31 else "i64"}

    def plan(self, regime: str, why: str, grid: tuple, own: dict, *more: Any) -> Plan:
        """A grid is blocks, threads and further arguments. `own` has definitions.

        `more` has the bytes of shared memory. For a row that is split, it goes on with
        the number of parts, the step between them, and the last launch's grid.
        """
        p, kind, source = self.p, self.kind, sources.read(f"cupy/tuned/{regime}.cu")
        (x, _), (y, _), (other, _), (per_row, _) = self.layouts
        sizes = p.outside, p.n, p.inside, *x, *y, *other, *per_row
        task = kind.pack(*sizes, *kind.constants, kind.fill(p.n), 1 / p.n)
        args, defines = (*kind.names, task, *grid[2:]), (*kind.defines, *own.items())
        if len(more) < 2:
            only = Launch(source, "softmax", grid[:1], grid[1:2], args, defines, *more)
            return Plan((only,), regime, why)
        (shared, parts, step, last), launches = more, []
        mergers = 32 * min(ceil_div(parts, 64), 32), np.int32(parts), np.int64(step)
        entries = "summarise_parts", "combine", "finish_parts"
        for entry, g in zip(entries, (grid, (p.rows, *mergers), last), strict=True):
            args = *(() if entry == "combine" else kind.names), "parts", task, *g[2:]
            launches.append(Launch(source, entry, g[:1], g[1:2], args, defines, shared))
        scratch = {"parts": (kind.sums * p.rows * parts, kind.real)}
        return Plan((*launches,), regime.replace("_", " "), why, scratch)

    def splits_sectors(self) -> bool:
        """Whether lines of the result start between two 32-byte sectors."""
        ((plane, line, step), offset), sector = self.whole[1], 2 * self.kind.out_width
        return step == 1 and math.gcd(plane, line, offset) % sector > 0

    def are_in_step(self) -> bool:
        """Whether lines are contiguous, and the same ones start on a pair in all."""
        parities = {(offset % 2, s[0] % 2, s[1] % 2) for s, offset in self.whole}
        return len(parities) == 1 and all(s[2] == 1 <= min(s) for s, _ in self.whole)

    def column_width(self, most_bytes: int, whole_lines: bool = False) -> int:
        """How many neighbouring columns one access may take.

        With `whole_lines` in a dense array, it may run on from one line into the next.
        """
        if any(each.strides[2] != 1 for each in self.whole):
            return 1
        distances = [d for s, offset in self.whole for d in (offset, s[0])]
        dense = self.p.n * self.p.inside, self.p.inside, 1
        if not whole_lines or any(each.strides != dense for each in self.whole):
            distances += [self.p.inside, *(each.strides[1] for each in self.whole)]
        largest = min(max(most_bytes // self.kind.size, 1), round_down(self.p.inside))
        return math.gcd(largest, *distances)
