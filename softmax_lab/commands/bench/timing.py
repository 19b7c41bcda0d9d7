"""The ways in which a suite times its kernels and peers.

Whatever could crash, hang or keep its threads spinning runs in a worker, so that it
costs no other figure. One stray access spoils a process's CUDA context for good.
"""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product, zip_longest
from typing import Any, NamedTuple

import softmax_lab as sl
from softmax_lab import backends
from softmax_lab.backends import Device, Role, Worker, clocks
from softmax_lab.commands.bench import peers as libraries
from softmax_lab.commands.bench.peers import Peer
from softmax_lab.core import Unavailable, ceil_div, files
from softmax_lab.designs.registry import Kernel
from softmax_lab.display.progress import progress
from softmax_lab.measure import speed, trials
from softmax_lab.measure.results import NOWHERE, Timing
from softmax_lab.measure.trials import Outcome
from softmax_lab.measure.workloads import Workload, WorkloadsFor

ROLE = Role("bench", deadline=120, muted=2)  # for one measurement, with its compiling
CALLS = 1000
_COMPILING = 0.02  # seconds: a small call that takes longer has been compiling
_BYTES_A_WORKER = 6 * 2**30  # of the card: a workspace, a peer's results and a context
_CACHES = "SOFTMAX_LAB_CACHE CUDA_CACHE_PATH POCL_CACHE_DIR MESA_SHADER_CACHE_DIR "
_CACHES += "__GL_SHADER_DISK_CACHE_PATH PYOPENCL_NO_CACHE"

Share = tuple[Peer, Sequence[Workload]]  # what one worker times


class Group(NamedTuple):
    """Each of some kernels and peers, on each of some workloads."""

    kernels: Sequence[Kernel]
    workloads: WorkloadsFor
    peers: Sequence[Peer] = ()


def kernels_and_peers(group: Group, transfers: bool = False) -> Iterator[Timing]:
    yield from speed.timings(group.kernels, group.workloads, transfers)
    yield from _peers(group.peers, group.workloads) if group.peers else ()


def first_calls(group: Group) -> Iterator[Timing]:
    """Each first launch in a new process, with every cache on disk empty."""
    for kernel in group.kernels:
        with tempfile.TemporaryDirectory(dir=files.temporary_folder()) as empty:
            role = ROLE._replace(variables=(*product(_CACHES.split(), [empty]),))
            with Worker(kernel.design.api, kernel.device, role) as worker:
                for each in group.workloads(worker.info):
                    row = Timing(kernel.name, {}, worker.info, each, part="first call")
                    yield row.having(speed.time_kernel(kernel, worker, row))


def through_autograd(group: Group) -> Iterator[Timing]:
    """Our loss and PyTorch's, each as a training step calls it."""
    ours = [Peer(k.name, k.design.api, "torch", "", ours=True) for k in group.kernels]
    how: Any = {"where": "autograd.bind", "part": "autograd call"}
    every = [each._replace(**how) for each in (*ours, *group.peers)]
    return kernels_and_peers(Group([], group.workloads, every))


def whole_calls(parts: Mapping[Workload, str], group: Group) -> Iterator[Timing]:
    """`sl.softmax` and `torch.softmax` on the same tensors, by the host's clock."""
    contenders = [(k.name, k.design.api, False) for k in group.kernels]
    contenders += [(peer.name, peer.api, True) for peer in group.peers]
    for work, (name, api, peer) in product(group.workloads(NOWHERE), contenders):
        worker, part = backends.open_device(api, role=ROLE), parts[work]
        found = trials.attempt(worker, _time_call, work, part, peer)
        yield Timing(name, {}, worker.info, work, part=part, peer=peer).having(found)


def _time_call(device: Device, work: Workload, part: str, is_peer: bool) -> Outcome:
    space, note = trials.workspace(device, work), ""
    try:
        x, y = libraries.operands(space, work, as_tensors=True).values()
    except ImportError:
        if is_peer:
            raise Unavailable("missing: there is no PyTorch for this card.") from None
        x, y = libraries.operands(space, work).values()
        note = "On CuPy arrays, for want of PyTorch."
    softmax = sys.modules["torch"].softmax if is_peer else sl.softmax
    out = {"out": y} if part == "call" and not is_peer else {}
    libraries.check(space, work, lambda: softmax(x, -1, **out), not is_peer)
    if part == "call":  # the first tenth is a warm-up
        clock = clocks.host_clock(lambda: softmax(x, -1, **out), device.wait)
        return trials.summary(clock(CALLS * 11 // 10)[-CALLS:])._replace(note=note)
    (rows, last), flat, inputs = work.shape, x.reshape(-1), [x] * 10 * CALLS
    if part == "new-shape call":
        lengths = range(last - CALLS, last)
        inputs = [flat[: rows * n].reshape(rows, n) for n in lengths]
        for n in lengths[::7]:  # these compile, but have none of the timed shapes
            softmax(flat[: (rows - 1) * n].reshape(-1, n), -1)
    queue = iter(inputs)
    seconds = clocks.host_clock(lambda: softmax(next(queue), -1))(len(inputs))
    kept = [each for each in seconds if each < _COMPILING]
    total = sum(kept + clocks.host_clock(device.wait)(1))
    return Outcome(total / len(kept), repeats=len(kept), note=note)


def _peers(peers: Sequence[Peer], workloads_for: WorkloadsFor) -> Iterator[Timing]:
    """Peers import and compile side by side, and are then timed one at a time."""
    device = backends.open_device(peers[0].api).info
    work = [each for each in workloads_for(device) if each.fits(device)]
    fitting = 3 * device.max_buffer // _BYTES_A_WORKER if device.kind == "gpu" else 1
    at_once = max(min((os.cpu_count() or 1) - 2, fitting), 1)
    shares: list[Share] = []
    for peer in peers if work else ():
        if reason := peer.absence():
            yield Timing(peer.name, {}, NOWHERE, work[0], reason, peer=True)
            continue
        size = ceil_div(len(work), min(peer.workers, at_once))
        shares += [(peer, work[i : i + size]) for i in range(0, len(work), size)]
    with progress(sum(len(own) for _, own in shares)) as step:
        for first in range(0, len(shares), at_once):
            yield from _wave(shares[first : first + at_once], step)


def _wave(shares: list[Share], step: Callable[[str], None]) -> Iterator[Timing]:
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(shares)) as pool:

        def warm(share: Share) -> tuple[Worker, list[Outcome]]:
            worker = stack.enter_context(Worker(share[0].api, None, ROLE))
            return worker, list(_each(worker, share))

        ready = list(pool.map(warm, shares))
        for (peer, workloads), (worker, warmed) in zip(shares, ready, strict=True):
            timed = _each(worker, (peer, workloads), warmed)
            for workload, found in zip(workloads, timed, strict=True):
                step(f"{peer.name}, {workload.place}")
                facts: Any = {"peer": not peer.ours, "part": peer.part}
                row = Timing(peer.name, {}, worker.info, workload, peer.note, **facts)
                yield row.having(found)
            worker.reset()


def _each(worker: Worker, share: Share, warmed: Sequence = ()) -> Iterator[Outcome]:
    """A new worker takes seconds to import a peer, so two crashes end the share."""
    (peer, workloads), crashes, found, timed = share, 0, Outcome(), bool(warmed)
    for work, before in zip_longest(workloads, warmed, fillvalue=Outcome()):
        if crashes < 2 and not (found.absent or before.note):
            found = trials.attempt(worker, _time_peer, work, peer, timed, alone=timed)
            crashes += found.failed
        yield before if before.note else found


def _time_peer(device: Device, workload: Workload, peer: Peer, timed: bool) -> Outcome:
    """A peer's own error is a refusal, unless it has broken the device's context."""
    try:
        return peer.time(device, workload, timed)
    except (ImportError, Unavailable) as error:
        raise Unavailable(f"missing: {error}.") from None
    except Exception as e:
        device.wait()
        said = str(e) if isinstance(e, ValueError) else f"{type(e).__name__}: {e}"
        return Outcome(note=said.strip().partition("\n")[0][:300], failed=peer.ours)
