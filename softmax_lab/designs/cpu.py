"""The kernels for the host's own cores, and the tuned one's choice of regime."""

import dataclasses
import functools
import math
from typing import Any

from softmax_lab.core import DeviceInfo, Launch, Layout, Plan, Problem, sources
from softmax_lab.core.softmax import LOSS, OPERATIONS, SOFTMAX
from softmax_lab.core.types import TYPES, ceil_div
from softmax_lab.designs import Design
from softmax_lab.display.palette import BLACK, VIOLET, Look

_sizes, _jobs = map(sources.import_file, ("cpu/sizes.py", "cpu/jobs.py"))
LANES, TINY, PIECE, WIDEST = _sizes.LANES, _sizes.TINY, _sizes.PIECE, _sizes.WIDEST_TILE
CACHED_BYTES = 2**19  # a row and its result should stay in a core's own cache
GROUP = 2048  # elements of the rows that go through each pass together
SHORT_COLUMN = 16  # up to this length, `tiny` is quicker than keeping sums on the stack
THREAD_WORTH = 2**15  # elements: some ten microseconds, the cost of joining in
PARTS_A_THREAD = 16  # so that a slow thread's work can be taken over


def _threads(problem: Problem, device: DeviceInfo) -> int:
    return max(1, min(device.units, problem.size // THREAD_WORTH))


def _launch(name: str, problem: Problem, most: int, tasks: int, **cut: int) -> Launch:
    """A launch of kernels/cpu/`name`.py: up to `most` threads, and `tasks` parts."""
    threads, variant = min(most, tasks), problem.variant
    parts = min(threads * PARTS_A_THREAD, tasks) if threads > 1 else 1
    axis = 1 if name == "rows" or cut.get("width") == 1 else 2  # that of the lanes
    in_one_piece = name == "tiny" or all(s[axis] == 1 for s in _strides(problem))
    job = _jobs.job(problem, variant.real, in_one_piece and name != "portable", **cut)
    types = [(each.name, variant.type_of(each)) for each in variant.operation.operands]
    roles = _jobs.roles(variant.operation)  # x stands in for an absent operand
    entry, args = "run", [job, *(roles.get(k, roles["x"]) for k in _jobs.ROLES)]
    if name == "portable":
        entry, args = "softmax", ["x", "y", job]
    if name == "split":
        args, types = [*args, "scratch"], [*types, ("scratch", variant.real)]
    source = sources.read(f"cpu/{name}.py")
    return Launch(source, entry, (parts,), (threads,), tuple(args), tuple(types))


def plan_portable(problem: Problem, device: DeviceInfo) -> Plan:
    threads = _threads(problem, device)
    return Plan((_launch("portable", problem, threads, problem.rows),))


@functools.lru_cache(maxsize=256)
def plan_tuned(problem: Problem, device: DeviceInfo) -> Plan:
    threads = _threads(problem, device)
    regime, why = _choose(problem, threads)
    return dataclasses.replace(plan_regime(regime, problem, threads), why=why)


def _strides(problem: Problem) -> list[tuple]:
    """Those of the operands that have a value for each element."""
    pairs = zip(problem.variant.operation.operands, problem.layouts, strict=True)
    return [layout.strides for operand, layout in pairs if not operand.per_row]


def _has_no_gaps(problem: Problem) -> bool:
    return all(each[1:] == (problem.inside, 1) for each in _strides(problem))


def _fold(problem: Problem) -> int:
    """How many lines of a few columns to read as one, so that they fill the vectors."""
    lines = LANES // math.gcd(problem.inside, LANES)
    fits = lines * problem.inside <= _sizes.WIDEST_FOLD and problem.n >= 4 * lines
    return lines if fits and _has_no_gaps(problem) else 1


def _has_small_planes(problem: Problem) -> bool:
    """Whether planes of a few columns are best transposed whole."""
    outside, n, inside = problem.shape
    # Columns that fold into one vector are quicker untransposed, and so sooner.
    most = _sizes.TINY_PLANE // (1 if LANES % inside else 2)
    is_few = inside > 1 and inside % LANES > 0 and _has_no_gaps(problem)
    return is_few and n * inside <= most and outside >= LANES


def _has_columns(problem: Problem) -> bool:
    """Whether neighbouring rows lie side by side, and are enough for a vector."""
    enough = LANES // 2 if problem.n <= TINY else LANES // 4
    _, along, inner = problem.layouts[0].strides
    return inner == 1 != along and problem.inside * _fold(problem) >= enough


def _exchanged(problem: Problem) -> Problem:
    """Kernels fill their lanes from `inside`, and rows may be taken in any order."""
    layouts = tuple(Layout(each.strides[::-1], each.offset) for each in problem.layouts)
    return Problem(problem.variant, *problem.shape[::-1], layouts)


def _piece(columns: int) -> int:
    """A piece's lines: enough that what is kept of it is under 1% of its size."""
    return max(PIECE // columns // LANES * LANES, 2048)


def _choose(problem: Problem, threads: int) -> tuple[str, str]:
    n, rows, columns = problem.n, problem.rows, 1
    if _has_small_planes(problem):
        why = f"A plane of {n} x {problem.inside} is too small to pay for its own lanes"
        return "tiny", f"{why}, so {LANES} planes at a time are transposed."
    fills_vectors = n in (3 * LANES, 4 * LANES) and problem.layouts[0].strides[1] == 1
    longest = SHORT_COLUMN if _has_columns(problem) else TINY
    if n <= longest and rows >= LANES and not fills_vectors:
        how = "copied to a tile" if _has_columns(problem) else "transposed"
        why = f"A row of {n} is too short to pay for its own reductions"
        return "tiny", f"{why}, so {LANES} rows at a time are {how}."
    if _has_columns(problem):
        columns = min(problem.inside, WIDEST)
        rows = problem.outside * ceil_div(problem.inside, WIDEST)
    piece, line = _piece(columns), columns * TYPES[problem.variant.out_type].itemsize
    if n * line > CACHED_BYTES >= piece * line:
        why = f"A row of {n:,} would not stay in the cache for three passes"
        return "split", f"{why}, so it is taken in pieces of {piece:,}."
    # Whole rows are dealt out in rounds, and the last round may leave threads idle.
    idles = ceil_div(rows, threads) * threads > 1.25 * rows
    if idles and n >= max(2, columns // LANES) * piece:
        why = f"Whole rows would leave some of {threads} threads idle"
        return "split", f"{why}, so they are cut into pieces of {piece:,}."
    if _has_columns(problem):
        why = f"The axis is strided, but {problem.inside:,} rows lie side by side"
        return "columns", f"{why}: each gets a lane of a vector."
    return "rows", f"A row of {n:,} stays in the cache, so memory is read only once."


def plan_regime(regime: str, problem: Problem, threads: int) -> Plan:
    """The launches of one regime. Each is right for any layout, if not quick."""
    outside, n, inside = problem.shape
    if regime == "tiny" and _has_small_planes(problem):
        work = _exchanged(problem), threads, ceil_div(outside, LANES)
        return Plan((_launch(regime, *work, fold=inside),), regime)
    if regime == "tiny" and n > TINY:
        raise ValueError(f"A tile holds rows of up to {TINY}, not {n:,}.")
    if (inside == 1 or (n <= TINY and inside < outside)) and not _has_columns(problem):
        problem, outside, inside = _exchanged(problem), inside, outside
    width, fold = LANES, 1  # how many rows a task has, and how many lines read as one
    if regime == "rows":
        width = max(1, min(LANES, GROUP // n))
    elif regime == "split" and not _has_columns(problem):
        width, fold = 1, LANES
    elif regime != "tiny":
        # A tile is wide, for long runs of memory, but one is left for every thread.
        shared = ceil_div(threads, outside) if regime == "columns" else 1
        across = max(ceil_div(inside, WIDEST), shared)
        width = min(ceil_div(inside, across * LANES) * LANES, inside)
        fold = _fold(problem) if width == inside else 1
    tasks, piece = outside * ceil_div(inside, width), _piece(width)
    cut = {"width": width, "fold": fold, "piece": piece}
    if regime != "split":
        return Plan((_launch(regime, problem, threads, tasks, **cut),), regime)
    pieces = tasks * ceil_div(n, piece)
    stages = [(_sizes.WEIGH, threads, pieces), (_sizes.MERGE, 1, tasks)]
    stages += [(_sizes.FINISH, threads, pieces)] * (problem.variant.operation != LOSS)
    launches = (_launch(regime, problem, *work, stage=k, **cut) for k, *work in stages)
    room = (pieces + tasks) * _sizes.FACTS * width, problem.variant.real
    return Plan(tuple(launches), regime, scratch={"scratch": room})


def _declare(step: str, summary: str, parts: str, *more: Any, **claims: Any) -> Design:
    files = tuple(f"cpu/{name}.py" for name in parts.split())
    claims |= {"types": tuple(TYPES), "options": claims["operation"].options._fields}
    claims |= {"layout": "any", "longest_row": 2**62, "in_place": True}
    return Design(f"cpu/{step}", summary, files, *more, **claims)


_ONE_LOOP = "size, stride and base: one loop for every type and axis"
_REGIMES = "vectors of 16, and a regime for each kind of shape"
_FILES = "rows tiny columns split tiles operations forward backward loss passes "
_FILES += "functions simd formats jobs sizes machine"
_PORTABLE = "portable", _ONE_LOOP, "portable", plan_portable, Look(VIOLET, "h")
_TUNED = "tuned", _REGIMES, _FILES, plan_tuned, Look(BLACK, "*")
DESIGNS = [_declare(*_PORTABLE, operation=SOFTMAX)]
DESIGNS += [_declare(*_TUNED, operation=each, tight_bound=True) for each in OPERATIONS]
