"""Measurements, one to a row, and the results that hold them."""

import math
import operator
import statistics
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

from softmax_lab.core import DeviceInfo
from softmax_lab.designs.registry import Kernel, label
from softmax_lab.display.tables import Table, duration, number, percent
from softmax_lab.measure.trials import Outcome
from softmax_lab.measure.workloads import Workload, as_list

NOWHERE = DeviceInfo("", "", "", "cpu")
_editions: dict[int, int] = {}


def edition(kernel: Any) -> int:
    """Numbers a learner's kernels and functions, in the order of first measuring."""
    own = getattr(kernel, "program", None)
    code = (own.text, own.pickled) if own else getattr(kernel, "__code__", None)
    return _editions.setdefault(hash(code), len(_editions) + 1) if code else 0


@dataclass(frozen=True)
class Row:
    kernel: str
    settings: Mapping[str, int | str]
    device: DeviceInfo
    workload: Workload
    note: str = ""
    failed: bool = False  # wrong, or crashed
    refused: bool = False  # it does not take this input
    edition: int = 0  # it grows with each edit of a learner's code
    version: int = 0  # from 1, if a result holds several editions of this kernel
    peer: bool = False
    recorded: str = ""  # the date, if it comes from a recording
    stale: bool = False
    estimated: bool = False  # by `sl.estimate`
    # A learner's kernel is in no catalog, so a chart needs it here to estimate it.
    own: Kernel | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, k: Kernel, device: DeviceInfo, work: Workload, **more: Any) -> Self:
        """A kernel's row, before anything is measured."""
        work = replace(work, operation=k.design.operation)
        more |= {"edition": edition(k), "own": None if k.design.files else k}
        return cls(k.name, k.settings, device, work, **more)

    @property
    def name(self) -> str:
        return self.kernel + f", version {self.version}" * bool(self.version)

    @property
    def label(self) -> str:
        return label(self.name, self.settings)

    @property
    def label_without_block(self) -> str:
        others = {key: value for key, value in self.settings.items() if key != "block"}
        return label(self.name, others)

    @property
    def where(self) -> str:
        origin = " (recorded)" * bool(self.recorded) + " (ESTIMATED)" * self.estimated
        return self.device.name + origin

    shape = property(operator.attrgetter("workload.shape"))
    n = property(operator.attrgetter("workload.n"))
    dtype = property(operator.attrgetter("workload.dtype"))
    log = property(operator.attrgetter("workload.log"))
    operation = property(operator.attrgetter("workload.operation.name"))
    block = property(lambda row: row.settings.get("block"))


@dataclass(frozen=True)
class Deviation(Row):
    """One kernel's error on one input, in ulps. It is NaN if the kernel did not run."""

    worst: float = math.nan
    mean: float = math.nan
    within_bound: bool = False


@dataclass(frozen=True)
class Timing(Row):
    """One kernel's time on one input. It is NaN if the kernel was not timed."""

    seconds: float = math.nan
    spread: float = math.nan
    repeats: int = 0
    copy_seconds: float = math.nan
    peak_bytes: int = 0  # the most that a call through autograd allocates
    part: str = "kernel"  # or "upload", "download", "call", "first call" and so on
    suite: str = ""
    plan: str = ""  # in a recording, the hash of what was launched
    bound: str = ""  # in an estimate, what limits the speed

    def having(self, found: Outcome) -> "Timing":
        fields = found._replace(note=found.note or self.note)._asdict()
        del fields["endless"]
        device = NOWHERE if fields.pop("absent") else self.device
        return replace(self, device=device, **fields)

    @property
    def gb_per_s(self) -> float:
        """It counts the bytes that must be moved, however many the kernel moves."""
        return self.workload.bytes_moved(self.part) / self.seconds / 1e9

    @property
    def share(self) -> float:
        """The speed as a fraction of a copy's."""
        return self.copy_seconds / self.seconds

    @property
    def has_time(self) -> bool:
        return bool(self.repeats or self.bound)


R = TypeVar("R", bound=Row)
K = TypeVar("K", bound=Hashable)


def grouped(rows: Iterable[R], key: Callable[[R], K]) -> dict[K, list[R]]:
    """The rows that share each key, in the order of their first coming."""
    groups: dict[K, list[R]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def geometric_mean(values: Iterable[float]) -> float:
    """Of those values that are not NaN. With none, it is NaN."""
    known = [value for value in values if value > 0]
    return statistics.geometric_mean(known) if known else math.nan


@dataclass(frozen=True, repr=False)
class Result(Generic[R]):
    rows: tuple[R, ...] = ()
    absent: tuple[R, ...] = ()  # asked for, but with no device to run on
    remarks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        rows, known = [*self.rows], sorted({(k.kernel, k.edition) for k in self.rows})
        for i, row in enumerate(rows):
            editions = [edition for kernel, edition in known if kernel == row.kernel]
            if len(editions) > 1:
                rows[i] = replace(row, version=1 + editions.index(row.edition))
        object.__setattr__(self, "rows", tuple(rows))

    @classmethod
    def of(cls, rows: Iterable[R]) -> Self:
        parts = grouped(rows, lambda row: row.device == NOWHERE)
        return cls(tuple(parts.get(False, ())), tuple(parts.get(True, ())))

    def __iter__(self) -> Iterator[R]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> R:
        return self.rows[index]

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        rows, absent = self.rows + other.rows, self.absent + other.absent
        return type(self)(rows, absent, self.remarks + other.remarks)

    @property
    def ok(self) -> bool:
        """True unless a kernel was wrong, crashed or refused its input."""
        return not any(row.failed or row.refused for row in self)

    @property
    def notes(self) -> list[str]:
        """One line for each reason that something was left out."""
        lines = []
        for reason, rows in grouped(self.absent, lambda row: row.note).items():
            lines.append(f"{', '.join(grouped(rows, lambda r: r.kernel))}: {reason}")
        return list(dict.fromkeys([*lines, *self.remarks]))

    def where(self, kernels: Any = None, **fields: Any) -> Self:
        """The rows of these kernels with these values, as in `where(n=1024)`."""
        wanted = [] if kernels is None else as_list(kernels)
        keys = {(k.label, k.design.operation) for k in wanted if isinstance(k, Kernel)}

        def fits(row: R) -> bool:
            names = row.kernel, row.label, label(row.kernel, row.settings)
            exact = ((name, row.workload.operation) in keys for name in names)
            named = kernels is None or any(k in wanted for k in names) or any(exact)
            return named and all(getattr(row, k) == v for k, v in fields.items())

        rows, absent = (tuple(filter(fits, each)) for each in (self.rows, self.absent))
        return replace(self, rows=rows, absent=absent)

    def one(self, kernels: Any = None, **fields: Any) -> R:
        """The only row that `where` finds."""
        found = self.where(kernels, **fields)
        if len(found) != 1:
            cure = " ".join(found.notes) or "Choose by kernel, n, block or dtype."
            raise LookupError(f"{len(found)} rows fit, not one. {cure}")
        return found[0]

    def _figures(self, row: R) -> dict[str, str]:
        raise NotImplementedError

    def _table(self) -> Table:
        """A row's note becomes a numbered footnote, so that the table stays narrow."""
        notes = list(dict.fromkeys(row.note for row in self if row.note))
        lines = [
            {"kernel": row.label, "device": row.where, "shape": row.workload.place}
            | {"type": row.workload.kind, **self._figures(row)}
            | {"note": f"[{notes.index(row.note) + 1}]" if row.note else ""}
            for row in self
        ]
        head = [key for key in (lines or [{}])[0] if any(line[key] for line in lines)]
        footnotes = [f"[{i}] {note}" for i, note in enumerate(notes, 1)] + self.notes
        body = [[line[key] for key in head] for line in lines]
        return Table(head, body, footnotes or ([] if body else ["No rows."]), words=4)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


class Accuracy(Result[Deviation]):
    """What `accuracy` found. `ok` says that every result kept its bound."""

    @property
    def worst(self) -> float:
        """The largest error of all, in ulps."""
        ran = [row.worst for row in self if not math.isnan(row.worst)]
        return max(ran, default=math.nan)

    def _figures(self, row: Deviation) -> dict[str, str]:
        found = {"worst ulps": number(row.worst), "mean ulps": number(row.mean)}
        found["bound"] = "holds" if row.within_bound else "BROKEN"
        return dict.fromkeys(found, "") if math.isnan(row.worst) else found


class Throughput(Result[Timing]):
    """What `throughput`, `transfers`, `recorded` or `estimated` found."""

    STALE = "Stale: the kernel has changed since it was recorded."
    ESTIMATED = (
        "ESTIMATED: from a model of the H100, not measured. See docs/estimate.md."
    )
    ADD = "For the backward pass, the copy is an add: two reads and one write."

    @property
    def timed(self) -> "Throughput":
        """Without the rows that have only a note."""
        rows = tuple(row for row in self.rows if row.has_time)
        return Throughput(rows, self.absent, self.remarks)

    @property
    def mean_share(self) -> float:
        """The geometric mean of the shares of a copy, or NaN if there are none."""
        return geometric_mean(row.share for row in self)

    @property
    def notes(self) -> list[str]:
        marks = [self.STALE] * any(row.stale for row in self)
        marks += [self.ESTIMATED] * any(row.estimated for row in self)
        marks += [self.ADD] * any(row.operation == "softmax_backward" for row in self)
        return super().notes + self.origins + marks

    @property
    def origins(self) -> list[str]:
        found = sorted({(r.device.name, r.recorded) for r in self if r.recorded})
        return [f"Recorded on {name}, {date}." for name, date in found]

    def _figures(self, row: Timing) -> dict[str, str]:
        moving = row.has_time and not row.part.endswith("call")
        return {
            "part": row.part * any(each.part != "kernel" for each in self),
            "time": duration(row.seconds) if row.has_time else "",
            "spread": f"{row.spread:.0%}" if row.repeats > 1 else "",
            "GB/s": number(row.gb_per_s) if moving else "",
            "of a copy": percent(row.share) if row.share > 0 else "",
            "bound by": row.bound,
            "state": "stale" if row.stale else "ESTIMATED" * row.estimated,
        }
