"""`softmax-lab bench`: running suites, printing them, and recording them as they go."""

import argparse
import datetime
import fnmatch
import importlib.metadata
import platform
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from softmax_lab import backends
from softmax_lab.call.arguments import check_dtype
from softmax_lab.commands.bench import timing
from softmax_lab.commands.bench.peers import PEERS
from softmax_lab.commands.bench.suites import SUITES, Suite
from softmax_lab.commands.bench.timing import Group
from softmax_lab.core import TYPES, DeviceInfo, Unavailable, files
from softmax_lab.designs import registry
from softmax_lab.measure import recordings, speed
from softmax_lab.measure.results import NOWHERE, Throughput, Timing
from softmax_lab.measure.workloads import Workload

_PACKAGES = (
    "softmax-lab", "numpy", "numba*", "cupy*", "pyopencl", "kp", "torch", "triton",
    "jax", "nvidia-cudnn-cu*", "onnxruntime*", "scipy", "liger-kernel", "quack-kernels",
)  # fmt: skip
_SAVE_EVERY = 2.0  # seconds


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    listing = "".join(f"  {name:12}{suite.about}\n" for name, suite in SUITES.items())
    usual = ", ".join(name for name, suite in SUITES.items() if suite.usual_on_cpu)
    parser.epilog = f"suites:\n{listing}\nBy default all run, or with no GPU {usual}."
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="see below")
    for flag, nargs, metavar, words in (
        ("--kernels", "+", "NAME", "such as cupy/tuned, 'opencl/*' or none"),
        ("--peers", "+", "NAME", "such as torch, jax or none"),
        ("--dtype", "+", "TYPE", "only these types"),
        ("--json", None, "FILE", "record to FILE, adding to what it holds"),
        ("--plots", None, "DIR", "where the charts go (default: the cache)"),
        ("--read", "+", "FILE", "only show these recordings; with --json, merge them"),
    ):
        parser.add_argument(flag, nargs=nargs, metavar=metavar, help=words)
    parser.set_defaults(run=run)


class Choice(NamedTuple):
    kernels: set[str]
    peers: set[str]
    dtypes: set[str]
    by_kernel: bool  # kernels were named, and peers were not

    def groups(self, suite: Suite) -> list[Group]:
        """The suite's groups, cut down to what is chosen. None of them is empty."""

        def chosen(group: Group) -> Group:
            return Group(
                [kernel for kernel in group.kernels if kernel.name in self.kernels],
                lambda d: [w for w in group.workloads(d) if w.dtype in self.dtypes],
                [peer for peer in group.peers if peer.name in self.peers],
            )

        groups = map(chosen, suite.groups)
        return [g for g in groups if (g.kernels or g.peers) and g.workloads(NOWHERE)]

    def has(self, row: Timing) -> bool:
        names = self.peers if row.peer else self.kernels
        return row.kernel in names and row.dtype in self.dtypes


def run(arguments: argparse.Namespace) -> int:
    """The exit status: 1 if one of our kernels was wrong or crashed."""
    if wrong := [name for name in arguments.suites if name not in SUITES]:
        raise ValueError(f"There is no suite {wrong[0]!r}, only {', '.join(SUITES)}.")
    choice = Choice(
        _matching(arguments.kernels, [k.name for k in registry.catalog()], "kernel"),
        _matching(arguments.peers, [peer.name for peer in PEERS], "peer"),
        set(map(check_dtype, arguments.dtype or TYPES)),
        arguments.kernels not in (None, ["none"]) and not arguments.peers,
    )
    file = arguments.json and Path(arguments.json)
    paths = (Path(path).expanduser() for path in arguments.read or ())
    read = [run for path in paths for run in recordings.load(path)]
    if file:  # now, so that a file that cannot be written wastes no measuring
        read = recordings.add_to(file, read)
    cache = files.cache_folder()
    folder = Path(arguments.plots or (cache / "bench" if cache else tempfile.mkdtemp()))
    folder = folder.expanduser()
    suites, ok = [SUITES[name] for name in dict.fromkeys(arguments.suites)], True
    if arguments.read:
        _show(recordings.merge(read), suites or [*SUITES.values()], choice, folder)
    else:
        ok = _measure(suites, choice, file, folder)
    print(f"\nCharts: {folder}" + (f"\nRecording: {file}" if file else ""))
    return 0 if ok else 1


def _show(runs: list, suites: Sequence[Suite], choice: Choice, folder: Path) -> None:
    for date, card, driver in dict.fromkeys((r.date, r.card, r.driver) for r in runs):
        print(f"Recorded {date} on {card}, {driver}.")
    shown = Throughput(tuple(filter(choice.has, recordings.select(runs))))
    suites = [suite for suite in suites if shown.where(suite=suite.name)]
    for suite in suites:
        print(f"\n== {suite.name}: {suite.about}")
        _present(suite, shown.where(suite=suite.name), folder)
    if not suites:
        print("No row there is of the chosen suites, kernels, peers and types.")


def _measure(suites: list[Suite], choice: Choice, file: Any, folder: Path) -> bool:
    found = [d for d in map(_describe, backends.APIS) if not isinstance(d, str)]
    gpu = next((device for device in found if device.kind == "gpu"), None)
    suites = suites or [suite for suite in SUITES.values() if gpu or suite.usual_on_cpu]
    # Peers must not stand in for the kernels that were asked for.
    asked = choice._replace(peers=set()) if choice.by_kernel else choice
    if not any(map(asked.groups, suites)):
        others = ", ".join(name for name in SUITES if asked.groups(SUITES[name]))
        cure = f"Name one that has them: {others}." if others else "Choose others."
        fault = f"in none of the suites {', '.join(suite.name for suite in suites)}"
        raise ValueError(f"These kernels, peers and types are {fault}. {cure}")
    today = datetime.datetime.now(datetime.UTC).date().isoformat()
    this = recordings.Sitting(today, *_card_and_driver(gpu or found[-1]), _versions())
    for suite in suites:
        print(f"\n== {suite.name}: {suite.about}", flush=True)
        if not choice.groups(suite):
            print("It has none of the chosen kernels and peers in the chosen types.")
            continue
        start = saved = time.monotonic()
        rows = []
        try:
            for row in _measurements(suite, choice):
                rows.append(replace(row, suite=suite.name))
                this.add(rows[-1])
                if file and time.monotonic() - saved > _SAVE_EVERY:
                    recordings.add_to(file, [this])
                    saved = time.monotonic()
        finally:
            if file:
                recordings.add_to(file, [this])
        _present(suite, Throughput.of(rows), folder)
        print(f"{suite.name} took {time.monotonic() - start:.1f} s.", flush=True)
    return not any(row.failed and not row.peer for row in this.rows)


def _measurements(suite: Suite, choice: Choice) -> Iterator[Timing]:
    for kernels, workloads, peers in choice.groups(suite):
        absent, ready = {}, []
        for kernel in kernels:
            if reason := speed.why_not_timed(kernel):
                absent[kernel.name] = reason
            elif kernel.open().info.kind == "gpu":
                ready.append(replace(kernel, role=timing.ROLE))
            elif suite.needs_gpu:
                absent[kernel.name] = "left out, because these shapes need a GPU."
            else:
                ready.append(kernel)
        if peers and isinstance(device := _describe(peers[0].api), str):
            absent, peers = absent | {p.name: f"left out. {device}" for p in peers}, []
        try:
            yield from suite.time(Group(ready, workloads, peers))
        except Unavailable as error:  # a worker could not open its device
            absent[suite.name] = f"left out. {error}"
        for name, reason in absent.items():
            yield Timing(name, {}, NOWHERE, Workload((1, 1)), reason)


def _present(suite: Suite, result: Throughput, folder: Path) -> None:
    print(suite.view.text(result), flush=True)
    try:
        if result.timed:
            suite.view.draw(result, suite.about, folder / f"{suite.name}.png")
    except (OSError, ValueError) as error:  # the measurements matter more
        print(f"The chart was not written: {error}")


def _matching(patterns: list[str] | None, names: list[str], what: str) -> set[str]:
    if patterns == ["none"]:
        return set()
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (found := fnmatch.filter(names, pattern)):
            listed = ", ".join(dict.fromkeys(names))
            raise ValueError(f"No {what} matches {pattern!r}. Choose from {listed}.")
        chosen.update(found)
    return chosen


def _describe(api: str) -> DeviceInfo | str:
    """The API's device, or why there is none."""
    try:
        return backends.open_device(api).info
    except Unavailable as error:
        return str(error)


def _card_and_driver(device: DeviceInfo) -> tuple[str, str]:
    tool = backends.APIS[device.api].memory == "cuda" and shutil.which("nvidia-smi")
    if not tool:
        return device.name, device.driver
    ask = [tool, "--query-gpu=driver_version", "--format=csv,noheader"]
    said = subprocess.run(ask, capture_output=True, text=True, errors="replace")
    version = said.stdout.split()[:1] if said.returncode == 0 else []
    return device.name, ", ".join([*version, device.driver])


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in importlib.metadata.distributions():
        name = (package.name or "").lower().replace("_", "-")
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in _PACKAGES):
            found.setdefault(name, package.version)
    return dict(sorted(found.items()))
