"""A notebook lives for hours: leaks, threads, interrupts and workers that die."""

import _thread
import concurrent.futures
import gc
import os
import sys
import threading
import time
import weakref
from pathlib import Path

import psutil
import pytest
from support import assert_right, check, device_kind, normal, ready

import softmax_lab as sl
from softmax_lab.backends.workers import Role, Worker
from softmax_lab.call import api, replay

ONE_AN_API = [
    "cpu/tuned",
    "cupy/shared",
    "numba/naive",
    "opencl/staged",
    "vulkan/shared",
]
each_api = pytest.mark.parametrize("kernel", ONE_AN_API, indirect=True)


def holdings(device):
    """What the process that has the device holds."""
    for _ in range(4):  # each round stops tracking one more level of constant tuples
        gc.collect()
    process = psutil.Process()
    files = process.num_handles() if os.name == "nt" else process.num_fds()
    return {
        "bytes": process.memory_info().rss,
        "files": files,
        "objects": len(gc.get_objects()),
    }


def start_counting(device):
    """Keeps a set of the buffers that the device has made and not yet freed."""
    device.live, device.made = set(), 0

    def counted(make):
        def call(*args):
            buffer = make(*args)
            device.live.add(id(buffer))
            device.made += 1
            return buffer

        return call

    def free(buffer, real=device.free):
        device.live.remove(id(buffer))
        real(buffer)

    device.upload, device.allocate = counted(device.upload), counted(device.allocate)
    device.free = free


def stop_counting(device):
    del device.upload, device.allocate, device.free
    return vars(device).pop("made"), len(vars(device).pop("live"))


def a_thousand_calls(_, name):
    kernel = sl.kernel(name)
    # Of about 100 kB each, so that one lost buffer a call would come to 100 MB.
    elements = 16 if device_kind(kernel) == "simulator" else 25_000
    values, handle = normal(2 * elements), kernel.open()

    def call(k):
        n = 4 + k % 12 if elements == 16 else 300 + k
        x = values[: (elements // n + 1) * n].reshape(-1, n)
        return sl.softmax(x, kernel=kernel), x

    for k in range(1000)[::-21]:  # compiles, and lets the allocators settle
        call(k)
    for k in range(256):  # up to so many plans and calls are remembered
        call(1000 + k)
    handle.apply(start_counting)
    try:
        before = holdings(None), handle.apply(holdings)
        for k in range(1000):
            y, x = call(k)
        after = holdings(None), handle.apply(holdings)
    finally:
        made, live = handle.apply(stop_counting)
    return y, x, made, live, before, after


@each_api
def test_a_thousand_calls_leak_nothing(kernel):
    # In a new process, because the heap that other tests leave grows by itself.
    with Worker("cpu", None, Role("fresh")) as fresh:
        y, x, made, live, before, after = fresh.apply(a_thousand_calls, kernel.name)
    assert_right(kernel, y, x)
    assert live == 0 and (made >= 2000 or kernel.design.api == "cpu")
    for old, new in zip(before, after, strict=True):
        assert new["bytes"] - old["bytes"] < 10 * 2**20
        assert new["objects"] - old["objects"] < 500
        assert new["files"] <= old["files"]


def test_a_call_that_fails_frees_its_buffers(monkeypatch):
    kernel = ready("opencl/staged")
    device = kernel.open()
    monkeypatch.setattr(device, "run", lambda *_: 1 / 0)
    start_counting(device)
    try:
        with pytest.raises(ZeroDivisionError):
            sl.softmax(normal(8), kernel=kernel)
    finally:
        assert stop_counting(device) == (5, 0)


@each_api
def test_calls_from_several_threads_are_right(kernel):
    longest = 8 if device_kind(kernel) == "simulator" else 40_000
    together = threading.Barrier(6)

    def work(thread):
        together.wait()
        for k in range(15):
            n = 4 * (thread + 1) if k % 5 else longest
            check(kernel, normal((1 + thread, n), seed=100 * thread + k))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # so that threads do meet inside a call
    try:
        with concurrent.futures.ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
    finally:
        sys.setswitchinterval(interval)


def interrupted(function, at):
    """Calls `function`, with Ctrl-C on entering the package's function number `at`."""
    package, entered = str(Path(sl.__file__).parent), 0

    def trace(frame, event, arg):
        nonlocal entered
        code = frame.f_code
        # A generator's last entry may be the collector's, which swallows exceptions.
        if code.co_filename.startswith(package) and not code.co_flags & 0x20:
            entered += 1
            if entered == at:
                raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(previous)
    return entered


@each_api
def test_an_interrupt_anywhere_leaves_the_next_call_working(kernel):
    x = normal((2, 8))

    def call():
        replay._slot.cache_clear()  # the long way, which has the most places
        sl.softmax(x, kernel=kernel)

    call()
    places = interrupted(call, None)
    assert places > 20
    for at in range(1, places + 1, -(-places // 100)):
        with pytest.raises(KeyboardInterrupt):
            interrupted(call, at)
        check(kernel, normal((2, 8), seed=at))


def process_id(device):
    return os.getpid()


def never_return(device):
    while True:
        time.sleep(1)


def die(device):
    os._exit(1)


@pytest.fixture
def in_worker():
    """A kernel that runs in a worker, and that worker's process."""
    kernel = ready("vulkan/shared")
    return kernel, psutil.Process(kernel.open().apply(process_id))


def test_an_interrupt_ends_a_worker_in_mid_call(in_worker, monkeypatch):
    kernel, process = in_worker
    monkeypatch.setattr(kernel.open(), "role", Role("test", deadline=60))
    # As Jupyter interrupts on Windows: no signal, so no wait is woken.
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        kernel.open().apply(never_return)
    assert caught.value.__context__ is None and not process.is_running()
    check(kernel, normal((3, 9)))


def test_a_worker_that_dies_while_idle_is_replaced_unnoticed(in_worker):
    kernel, process = in_worker
    process.kill()
    check(kernel, normal((3, 9)))
    assert kernel.open().apply(process_id) != process.pid


def test_a_worker_that_dies_in_a_call_is_reported_and_replaced(in_worker):
    kernel, process = in_worker
    with pytest.raises(sl.KernelError, match="crashed"):
        kernel.open().apply(die)
    check(kernel, normal((3, 9)))
    assert not process.is_running()


def time_out(device):
    raise TimeoutError("the function's own")


def test_a_stuck_worker_is_stopped_at_its_deadline():
    worker = Worker("cpu", None, Role("test", deadline=5))  # its start counts too
    try:
        process = psutil.Process(worker.apply(process_id))
        with pytest.raises(TimeoutError, match="own"):
            worker.apply(time_out)
        with pytest.raises(sl.KernelError, match="still running after 5 s"):
            worker.apply(never_return)
        assert not process.is_running()
        assert worker.apply(process_id) != process.pid
    finally:
        worker.reset()


@pytest.mark.parametrize(
    "library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)]
)
def test_a_new_shape_skips_the_checks_and_gives_the_same_bits(library, monkeypatch):
    xp, checked = pytest.importorskip(library), []
    ready("cpu/tuned" if library == "numpy" else "cupy/tuned")
    request = api.Request
    monkeypatch.setattr(api, "Request", lambda *a: checked.append(a) or request(*a))
    shapes = [(3, 9, 5), (3, 10, 5), (1, 200, 1), (7, 1, 3), (2, 1101, 1), (5, 40, 70)]
    for axis in (1, -1, None):
        arrays = [xp.asarray(normal(shape)) for shape in shapes]
        replay._slot.cache_clear()
        checked.clear()
        found = [sl.softmax(x, axis) for x in arrays]
        again = [
            sl.softmax_backward(y, x, axis) for x, y in zip(arrays, found, strict=True)
        ]
        assert len(checked) == 2
        for x, y, dx in zip(arrays, found, again, strict=True):
            replay._slot.cache_clear()
            assert (sl.softmax(x, axis) == y).all()
            assert (sl.softmax_backward(y, x, axis) == dx).all()
    # Anything else that differs takes the long way, and its errors with it.
    x, wide = arrays[0], xp.asarray(normal((3, 9, 8)))
    sl.softmax(x), sl.softmax_backward(x, x), checked.clear()
    for other in (wide[..., :5], wide[:, :0], wide.ravel()[1:41].reshape(1, 8, 5)):
        assert (sl.softmax(other) == sl.softmax(other, out=xp.empty_like(other))).all()
    assert len(checked) == 6
    # A new shape with `out` skips the checks too, unless the two overlap.
    memory = xp.asarray(normal(400))
    sl.softmax(x, out=xp.empty_like(x)), checked.clear()
    for start, checks in (200, 0), (0, 0), (4, 1):
        given, out = (memory[k : k + 60].reshape(2, 5, 6) for k in (0, start))
        right = sl.softmax(given.copy())
        assert (sl.softmax(given, out=out) == right).all() and len(checked) == checks
    with pytest.raises(ValueError, match="dy must have the shape"):
        sl.softmax_backward(wide, x)


def test_a_refused_call_keeps_no_array():
    torch = pytest.importorskip("torch")
    x, wrong = torch.ones(2, 3), torch.ones(5)
    sl.softmax(x)
    with pytest.raises(TypeError, match="beta"):
        sl.softmax(x, beta=wrong)
    alive = weakref.ref(wrong)
    del wrong
    gc.collect()
    assert alive() is None
