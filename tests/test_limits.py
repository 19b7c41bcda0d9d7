"""Past a device's limits the work is split or refused. Memory and work stay in step."""

import collections
import dataclasses
import math
import os
import threading

import numpy as np
import oclgrind
import psutil
import pytest
from support import (
    assert_right,
    check,
    device_kind,
    each_kernel,
    missing,
    normal,
    oclgrind_job,
    ready,
)

import softmax_lab as sl
from softmax_lab import inside
from softmax_lab.backends import vulkan
from softmax_lab.call import placement
from softmax_lab.core.sources import Source
from softmax_lab.core.types import poisoned
from softmax_lab.designs.registry import Kernel
from softmax_lab.measure.workloads import Workload

IN_SLABS = ["numba", "cupy", "opencl", "vulkan"]
MB = 10**6


class Watched:
    """A real device that claims other limits, is held to them, and counts its work."""

    def __init__(self, kernel, monkeypatch, runs=True, **limits):
        self.real, self.runs = kernel.open(), runs
        self.info = dataclasses.replace(self.real.info, **limits)
        self.counts = collections.Counter()
        monkeypatch.setattr(Kernel, "open", lambda _: self)

    def apply(self, function, plan, given, blank, wanted):
        made = {**blank, **plan.scratch}
        sizes = [array.nbytes for array in given.values()]
        sizes += [count * np.dtype(t).itemsize for count, t in made.values()]
        assert max(sizes) <= self.info.max_buffer
        self.counts.update(slabs=1, bytes=sum(sizes))
        for launch in plan.launches:
            assert max(launch.groups) <= self.info.max_groups
            assert math.prod(launch.block) <= self.info.max_block
            self.counts.update(threads=math.prod((*launch.groups, *launch.block)))
        if not self.runs:
            return {name: poisoned(*size) for name, size in blank.items()}
        return self.real.apply(function, plan, given, blank, wanted)


def assert_refused(kernel, device, x, words):
    """Before the device is given anything, and with `out` as it was."""
    out, before = np.full_like(x, 77), device.counts.copy()
    with pytest.raises(ValueError, match=words):
        sl.softmax(x, kernel=kernel, out=out)
    assert device.counts == before and (out == 77).all()


@each_kernel(api=IN_SLABS)
def test_more_than_a_buffer_holds_is_split(kernel, monkeypatch):
    if device_kind(kernel) == "simulator":
        pytest.skip("the simulator's limit is on a whole call")
    device = Watched(kernel, monkeypatch, max_buffer=1024)
    type = "float16" if "float16" in kernel.design.types else "float32"
    padded = normal((17, 6, 15), type)[:, :5, :11]
    for x, axis in [(normal((41, 11)), 1), (normal((2, 11, 37)), 1), (padded, 2)]:
        device.counts.clear()
        check(kernel, x, axis)
        assert device.counts["slabs"] > 1


@each_kernel(api=IN_SLABS)
def test_a_row_longer_than_a_buffer_is_refused(kernel, monkeypatch):
    device = Watched(kernel, monkeypatch, max_buffer=4 * (43 + placement.GUARD))
    check(kernel, normal((1, 43)))
    assert_refused(kernel, device, normal((1, 44)), r"\b43 elements")


def test_half_rows_are_measured_by_the_float_buffer_between_the_stages(monkeypatch):
    kernel = ready("opencl/staged")
    device = Watched(kernel, monkeypatch, max_buffer=4 * (1000 + placement.GUARD))
    assert_refused(kernel, device, np.zeros(1500, np.float16), "1,000 elements")


@each_kernel(api=["vulkan"])
def test_more_groups_than_a_grid_has_wrap(kernel, monkeypatch):
    Watched(kernel, monkeypatch, max_groups=37)
    check(kernel, normal((1000, 5)))


@each_kernel(api=["opencl", "vulkan"])
def test_the_default_block_fits_the_smallest_gpu(kernel, monkeypatch):
    Watched(kernel, monkeypatch, False, kind="gpu", max_block=128, max_shared=2**14)
    for n in (3, 1000, 100_000):
        sl.softmax(normal((2, min(n, kernel.design.longest_row))), kernel=kernel)


@pytest.mark.parametrize("name", ["opencl/shared", "opencl/staged", "vulkan/online"])
def test_a_larger_block_than_the_device_has_is_refused(name, monkeypatch):
    kernel = ready(name, block=256)
    device = Watched(kernel, monkeypatch, max_block=128)
    assert_refused(kernel, device, normal((2, 9)), "up to 128")


@each_kernel(api=["vulkan"])
def test_a_row_that_the_driver_would_cut_short_is_split_or_refused(kernel, monkeypatch):
    device = Watched(kernel, monkeypatch, False, max_loop=500)
    x = np.zeros(2**21, np.float32)
    try:
        sl.softmax(x, kernel=kernel)
    except ValueError:
        assert_refused(kernel, device, x, "500 rounds|rows longer than")
    else:
        assert device.counts["threads"] * 500 >= x.size


def probe_a_driver_that_stops_at(device, rounds):
    info, read = device.info, vulkan.read
    text = read("vulkan/loop_probe.comp").text
    text = text.replace("< words[0]", f"< min(words[0], {rounds}u)")
    vulkan.read = lambda name: Source(name, text)
    try:
        device._probe_loops()
        return device.info.max_loop
    finally:
        device.info, vulkan.read = info, read


def test_a_driver_that_cuts_loops_short_is_found_out():
    handle = ready("vulkan/naive").open()
    assert handle.apply(probe_a_driver_that_stops_at, 5000) == 5000


@each_kernel(api=["opencl", "vulkan"])
def test_no_launch_needs_more_than_32_bits(kernel):
    for shape, axis in [((2**27 + 1, 64), 1), ((2**33, 1), 1), ((8, 2**32), 0)]:
        account = inside.plan(kernel, shape, axis)
        assert account.problem.size < 2**31 and "pieces" in str(account)
    with pytest.raises(ValueError, match=r"rows longer than|must fit in one buffer"):
        sl.softmax(np.broadcast_to(np.float32(0), 2**32 + 1), kernel=kernel)


def process_id(device):
    return os.getpid()


def extra_memory(kernel, x, out):
    """The most that this process grows by in a call, plus all that its worker holds."""
    sl.softmax(x[:2], kernel=kernel)  # compiling is not the call's cost
    me = psutil.Process()
    both = {me, psutil.Process(kernel.open().apply(process_id))}
    start, seen, done = me.memory_info().rss, [], threading.Event()

    def watch():
        while not done.wait(0.002):
            seen.append(sum(process.memory_info().rss for process in both))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        sl.softmax(x, kernel=kernel, out=out)
    finally:
        done.set()
        watcher.join()
    return max(seen) - start


@pytest.fixture(scope="module")
def large():
    """So large that whole copies of x and y, and a download, break the promise."""
    x = np.tile(normal((100, 1000)), (450, 1))
    return x, np.ones_like(x)


@pytest.mark.parametrize(
    "kernel",
    [k.name for k in sl.catalog() if k.design.step in ("naive", "staged", "tuned")],
    indirect=True,
)
def test_host_memory_stays_under_one_more_copy(kernel, large):
    if device_kind(kernel) == "simulator":
        pytest.skip("the simulator refuses this much")
    x, out = large
    out[...] = 77
    assert extra_memory(kernel, x, out) < x.nbytes + 256 * MB
    assert_right(kernel, out[::997], x[::997])


def test_without_slabs_it_would_not(large, monkeypatch):
    kernel, (x, out) = ready("opencl/naive"), large
    info = kernel.open().info
    if info.kind != "cpu" or info.max_buffer < 2 * x.nbytes:
        pytest.skip("it takes a device whose buffers are large, and in host memory")
    monkeypatch.setattr(placement, "SLAB_BYTES", 2**40)
    assert extra_memory(kernel, x, out) > x.nbytes + 256 * MB


@each_kernel(api=IN_SLABS)
def test_ten_times_the_input_is_ten_times_the_traffic(kernel, monkeypatch):
    monkeypatch.setattr(placement, "SLAB_BYTES", 2**14)
    device = Watched(kernel, monkeypatch, False)
    views = [
        lambda rows: (np.zeros((rows, 50), np.float32), 1),
        lambda rows: (np.zeros((50, rows), np.float32), 0),
        lambda rows: (np.zeros((rows, 60), np.float32)[:, :50], 1),
    ]
    for view in views:
        counted = []
        for rows in (1440, 14400):
            device.counts = collections.Counter()
            sl.softmax(*view(rows), kernel=kernel)
            counted.append(device.counts)
        for what in ("slabs", "bytes", "threads"):
            assert 9 <= counted[1][what] / counted[0][what] <= 11, what


@each_kernel(api=["opencl"])
def test_ten_times_the_input_is_at_most_ten_times_the_instructions(kernel):
    try:
        oclgrind.program()
    except sl.Unavailable as error:
        missing("oclgrind", str(error))
    shapes = [(1, 2000, 1), (10, 2000, 1), (1, 20_000, 1)]
    jobs = [oclgrind_job(kernel, normal(shape)) for shape in shapes]
    one, more, longer = (r.instructions for r in oclgrind.examine(jobs, count=True))
    assert 2000 < one < min(more, longer) and max(more, longer) <= 11 * one


def test_running_measuring_and_explaining_agree_on_what_fits(monkeypatch):
    """The float32 buffer between its stages is twice as large as float16 input."""
    kernel, shape = ready("opencl/staged"), (160, 100)
    device = Watched(kernel, monkeypatch, max_buffer=3 * math.prod(shape))
    check(kernel, normal(shape, "float16"))
    assert device.counts["slabs"] == 2
    assert "first of 2 pieces" in repr(inside.plan(kernel, shape, dtype="float16"))
    words = f"up to {3 * math.prod(shape) // 4 - placement.GUARD:,} elements in one run"
    with pytest.raises(ValueError, match=words):
        inside.buffers(kernel, normal(shape, "float16"))
    with pytest.raises(ValueError, match=words):
        Workload(shape, 1, "float16").given_to(kernel, device.info)
