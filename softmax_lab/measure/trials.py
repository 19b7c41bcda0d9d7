"""The one way to time anything: poison the output, run, check the result, and time.

This runs where the device is, which may be a worker.
"""

import contextlib
import functools
import math
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from softmax_lab.backends import Device, Handle, clocks
from softmax_lab.core import TYPES, Arrays, Plan, Problem, ceil_div, storage, turn
from softmax_lab.core.errors import BlockTooLarge, Endless, KernelError, Unavailable
from softmax_lab.measure.workloads import Workload

BUDGET = 0.03  # seconds
NOT_TRIED = "Not tried, after its earlier failures."
_MOST_REPEATS = 24
_TOO_SLOW_TO_REPEAT = 0.25

Accepts = Callable[[Arrays], bool]  # given one row of each operand


class Outcome(NamedTuple):
    seconds: float = np.nan  # the median
    spread: float = np.nan  # between the quartiles, as a share of the median
    repeats: int = 0
    copy_seconds: float = np.nan
    peak_bytes: int = 0
    note: str = ""
    failed: bool = False  # wrong, or crashed
    refused: bool = False  # it does not take this input
    endless: bool = False  # it was stopped at its deadline
    absent: bool = False  # this machine lacks something that it needs


class Workspace:
    """A buffer for each operand. It serves all workloads of a family, up to a size."""

    def __init__(self, device: Device, work: Workload) -> None:
        self.device, self.size, self.family = device, work.size, work.family
        self.buffers: dict[str, Any] = {}
        self._limits: dict[int, float] = {}  # the seconds to move one array of a size
        size = math.prod(work.within or work.shape)
        for each, numbers in zip_longest(work.operation.operands, work.patterns()):
            held_as = storage(work.problem.variant.type_of(each))
            # The first output also receives the copy, so it is never short.
            is_short = each.per_row and each != work.operation.outputs[0]
            count = 16 * ceil_div(work.problem.rows if is_short else size, 16)
            if numbers is None:
                self.buffers[each.name] = device.allocate(count, held_as)
            else:
                self.buffers[each.name] = device.repeated(numbers.view(held_as), count)

    def poison(self, work: Workload) -> None:
        """Copies an input over the outputs, so that no old answer can pass as new."""
        for each in work.operation.outputs:
            nbytes = min(work.problem.bytes_moved([each]), work.nbytes)
            x, y = self.buffers[work.operation.names[0]], self.buffers[each.name]
            self.device.run(self.device.copy_plan(nbytes), {"x": x, "y": y})

    def check(
        self, work: Workload, problem: Problem, run: Callable, accepts: Accepts | None
    ) -> Outcome:
        """One run on poisoned outputs, by the host's clock. Raises if it is wrong."""
        self.poison(work)
        self.device.wait()
        seconds = clocks.host_clock(run, self.device.wait)(1)
        if accepts:  # the first row, the last, and some between
            count = min(problem.rows, int(np.clip(2**15 // problem.n, 2, 64)))
            which = np.linspace(0, problem.rows - 1, count).round().astype(np.int64)
            # The reference takes seconds on the longest rows, so two share the work.
            with ThreadPoolExecutor(2) as pool:
                rows = zip(*self.rows(work, problem, which), strict=True)
                wrong = which[~np.array([*pool.map(accepts, rows)])]
            if wrong.size:
                raise KernelError(f"Row {wrong[0]:,} is wrong, so it was not timed.")
        return summary(seconds)

    def time(self, work: Workload, clock: clocks.Clock) -> Outcome:
        """Times what was checked, and then the fastest way to move the same bytes."""
        outcome = summary(sample(clock, 0.05 * (self.device.info.api == "cpu")))
        operation, nbytes = work.operation, work.nbytes
        if nbytes not in self._limits:  # with two whole inputs, the limit is an add
            x, *more = (self.buffers[k.name] for k in operation.inputs if not k.per_row)
            y = self.buffers[operation.outputs[0].name]
            adds = self.device.add_clocks(x, more[0], y, nbytes) if more else []
            times = map(sample, adds or self.device.copy_clocks(x, y, nbytes))
            self._limits[nbytes] = min(map(statistics.median, times)) / (2 + bool(adds))
        limit = self._limits[nbytes] * work.bytes_moved() / nbytes
        return outcome._replace(copy_seconds=limit)

    def rows(self, work: Workload, problem: Problem, which: np.ndarray) -> Arrays:
        """These rows of each operand, on the host."""
        (outer, inner), found = np.divmod(which[:, None], problem.inside), []
        parts = zip_longest(work.operation.operands, problem.layouts, work.patterns())
        for each, ((a, b, c), _), numbers in parts:
            along = np.arange(1 if each.per_row else problem.n)
            places = outer * a + along * b + inner * c
            if numbers is None:
                values = self.device.gather(self.buffers[each.name], places.ravel())
                values = values.view(problem.variant.type_of(each))
            else:
                values = numbers[(work.start + places) % numbers.size]
            found.append(values.reshape(places.shape))
        return found


_workspaces: dict[Device, Workspace] = {}  # kept from one measurement to the next


def workspace(device: Device, work: Workload) -> Workspace:
    kept = _workspaces.get(device)
    if kept is None or kept.family != work.family or kept.size < work.size:
        del kept  # or its memory would be held while the next is made
        clear(device)
        _workspaces[device] = Workspace(device, work)
    return _workspaces[device]


def clear(device: Device) -> None:
    if device in _workspaces:
        device.free_all(_workspaces.pop(device).buffers, for_good=True)


def keeps_bound(problem: Problem, tight: bool) -> Accepts:
    return lambda rows: all(map(np.all, problem.variant.within_bound(rows, tight)))


def time_plan(
    device: Device, work: Workload, plan: Plan, given: Problem, tight: bool, first: bool
) -> Outcome:
    """With `first`, the first launch is timed."""
    space = workspace(device, work)
    with device.holding(blank=plan.scratch) as scratch:
        view = {"x": space.buffers["x"][work.start :]} if work.start else {}
        run = functools.partial(device.run, plan, space.buffers | scratch | view)
        once = space.check(work, given, run, keeps_bound(given, tight))
        clock = functools.partial(device.time, *run.args)
        return once if first else space.time(work, clock)


def time_transfer(device: Device, workload: Workload, part: str) -> Outcome:
    """By the host's clock, from ordinary memory, with the allocation at the far end."""
    count = workload.bytes_moved(part) // TYPES[workload.dtype].itemsize
    x = np.resize(workload.patterns()[0], max(count, 1)).view(storage(workload.dtype))
    with device.holding({"x": x}) as held:
        if not np.array_equal(device.download(held["x"]), x):
            raise KernelError("The data came back changed, so it was not timed.")
        ways: Any = {"upload": lambda: device.free(device.upload(x))}
        ways["download"] = lambda: device.download(held["x"])
        return summary(sample(clocks.host_clock(ways[part])))


def attempt(handle: Handle, work: Callable, *args: Any, alone: bool = True) -> Outcome:
    """Does `work` where the device is. An error becomes a note, and goes no further."""
    with turn if alone else contextlib.nullcontext():  # only a timing must be alone
        try:
            return handle.apply(work, *args) or Outcome()
        except BlockTooLarge:
            raise
        except (Unavailable, ValueError) as refusal:
            absent = isinstance(refusal, Unavailable)
            return Outcome(note=str(refusal), refused=not absent, absent=absent)
        except Exception as error:  # drivers and libraries raise all sorts
            handle.reset()  # it may have overwritten an input, or broken a CUDA context
            if isinstance(handle, Device):
                with contextlib.suppress(Exception):
                    handle.apply(clear)
            other = f"{type(error).__name__}: {error}"[:400]
            note = str(error) if isinstance(error, KernelError) else other
            return Outcome(note=note, failed=True, endless=isinstance(error, Endless))


def sample(clock: clocks.Clock, warm: float = 0) -> list[float]:
    """Times something that is compiled, after at least `warm` seconds of it."""
    (first,) = clock(1)
    if first > _TOO_SLOW_TO_REPEAT:
        return [first]
    repeats = int(np.clip(BUDGET / max(first, 1e-9), 3, _MOST_REPEATS))
    warm_up = max(repeats // 4, int(warm / max(first, 1e-5)))  # an idle device is slow
    return clock(warm_up + repeats)[warm_up:]


def summary(seconds: Sequence[float]) -> Outcome:
    low, median, high = map(float, np.percentile(seconds, [25, 50, 75]))
    if median <= 0:
        return Outcome(note="Too quick for the device's timer. Take a larger shape.")
    return Outcome(median, (high - low) / median, len(seconds))
