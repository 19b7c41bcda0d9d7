"""CUDA C++, through CuPy. Work goes to the calling thread's current stream."""

import array
import contextlib
import functools
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from softmax_lab.backends import clang, nvrtc
from softmax_lab.backends.clocks import Clock
from softmax_lab.backends.device import Buffers, Device, Prepared, T, choose
from softmax_lab.core import DeviceInfo, Launch, Plan, Program, Source, Unavailable
from softmax_lab.core.types import POISON, ceil_div

try:
    import cupy
    from cupy.cuda import driver, runtime
except ImportError:
    cupy = None

_MAX_DYNAMIC_SHARED, _ALLOW_LARGE_CLUSTERS = 8, 14  # CUfunction_attribute

# This keeps the card busy while the host queues what is to be timed. Without it, the
# time of a short kernel would be Python's.
_WAIT = """extern "C" __global__ void wait(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""
_QUEUEING_CYCLES = 600_000  # for each run; enough for Numba's launches, the slowest


class _Arguments(threading.local):
    """The driver takes a table of pointers to a launch's arguments, and copies them."""

    def __init__(self) -> None:  # room for 32, of up to 192 bytes each
        values = array.array("B", bytes(32 * 192))
        self.table = values.buffer_info()[0] + 192 * np.arange(32, dtype=np.uint64)
        self.both = values, self.table.ctypes.data


_arguments = _Arguments()


class CupyDevice(Device):
    copy_file = "cupy/copy.cu"
    toolchain = clang.CUDA

    def __init__(self, index: int, api: str = "cupy") -> None:
        super().__init__(_describe(index, api))
        self.index, self.context = index, driver.ctxGetCurrent  # type: ignore[method-assign]
        self._arch = int(cupy.cuda.Device(index).compute_capability)
        self._functions: dict[tuple, int] = {}

    @classmethod
    def open(cls, wanted: int | str | None) -> Device:
        try:
            count = 0 if cupy is None else runtime.getDeviceCount()
        except RuntimeError:
            count = 0
        if not count:
            cure = "; none was found." if cupy else f", and CuPy: {nvrtc.INSTALL}."
            raise Unavailable(f"CUDA C++ needs an NVIDIA card and its driver{cure}")
        nvrtc.compiler()
        return cls(choose([_describe(index) for index in range(count)], wanted))

    def apply(self, function: Callable[..., T], *args: Any) -> T:
        with cupy.cuda.Device(self.index):
            runtime.setDevice(self.index)  # a new thread has no context until this
            return function(self, *args)

    @contextlib.contextmanager
    def on_stream(self, stream: int) -> Iterator[None]:
        current = cupy.cuda.get_current_stream()
        with contextlib.ExitStack() as stack:
            if stream != current.ptr:
                if not hasattr(cupy.cuda.Stream, "from_external"):
                    raise Unavailable(f"This array needs CuPy 14: {nvrtc.INSTALL}.")
                foreign = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
                current = stack.enter_context(cupy.cuda.Stream.from_external(foreign))
            # CuPy's pool keeps a freed block for the stream that used it, which is safe
            # while kernels run. A graph runs again later, so it must own its memory.
            if current.is_capturing():
                stack.enter_context(cupy.cuda.using_allocator(cupy.cuda.malloc_async))
            yield

    def upload(self, array: np.ndarray) -> Any:
        buffer = cupy.empty(array.size, array.dtype)
        buffer.set(array)
        cupy.cuda.get_current_stream().synchronize()
        return buffer

    def allocate(self, count: int, dtype: np.dtype) -> Any:
        buffer = cupy.empty(count, dtype)
        buffer.data.memset_async(POISON, buffer.nbytes)
        return buffer

    def download(self, buffer: Any) -> np.ndarray:
        return buffer.get()

    def repeated(self, pattern: np.ndarray, count: int) -> Any:
        return cupy.tile(self.upload(pattern), ceil_div(count, pattern.size))[:count]

    def gather(self, buffer: Any, places: np.ndarray) -> np.ndarray:
        return buffer[self.upload(places)].get()

    def free_all(self, buffers: dict[str, Any], for_good: bool = False) -> None:
        super().free_all(buffers)
        if for_good:
            cupy.get_default_memory_pool().free_all_blocks()

    def wait(self) -> None:
        runtime.deviceSynchronize()

    def check(self, program: Program) -> None:
        nvrtc.check(program, self._arch)
        self._launcher(Launch(program, program.entry, (1,), (1,), ()))

    def bind(self, plan: Plan, buffers: Buffers) -> Callable[[], Any]:
        launchers = [self._launcher(launch, [*buffers]) for launch in plan.launches]
        addresses = [buffer.data.ptr for buffer in buffers.values()]
        stream = cupy.cuda.get_current_stream().ptr

        def run() -> None:
            for launch in launchers:
                launch(addresses, stream)

        return run

    def prepare(self, plan: Plan, names: Sequence[str]) -> Prepared | None:
        is_simple = len(plan.launches) == 1 and not plan.scratch
        return self._launcher(plan.launches[0], names) if is_simple else None

    def clock(self, run: Callable[[], Any]) -> Clock:
        def clock(repeats: int) -> list[float]:
            pairs = [(cupy.cuda.Event(), cupy.cuda.Event()) for _ in range(repeats)]
            cycles = np.int64(repeats * _QUEUEING_CYCLES)
            wait = Launch(Source("wait", _WAIT), "wait", (1,), (1,), (cycles,))
            self._launcher(wait)((), cupy.cuda.get_current_stream().ptr)
            for start, end in pairs:
                start.record()
                run()
                end.record()
            pairs[-1][1].synchronize()
            return [cupy.cuda.get_elapsed_time(*pair) * 1e-3 for pair in pairs]

        return clock

    def copy_clocks(self, x: Any, y: Any, nbytes: int) -> list[Clock]:
        drivers_own = functools.partial(y.data.copy_from_device_async, x.data, nbytes)
        return [*super().copy_clocks(x, y, nbytes), self.clock(drivers_own)]

    def add_clocks(self, a: Any, b: Any, y: Any, nbytes: int) -> list[Clock]:
        plan = self._helper_plan("add", ("a", "b", "y"), ceil_div(nbytes, 16))
        return [self.plan_clock(plan, {"a": a, "b": b, "y": y})]

    def _launcher(self, launch: Launch, names: Sequence[str] = ()) -> Prepared:
        is_large = (shared := launch.shared) > 2**15  # with the static, past 48 KB
        key = launch.source.text, launch.defines, launch.entry, is_large
        if (function := self._functions.get(key)) is None:
            code = nvrtc.cubin(launch.source, launch.defines, self._arch)
            function = driver.moduleGetFunction(driver.moduleLoadData(code), key[2])
            if is_large:
                room = self.info.max_shared - driver.funcGetAttribute(1, function)
                driver.funcSetAttribute(function, _MAX_DYNAMIC_SHARED, room)
            if self.info.max_cluster > 8 and "CLUSTER" in dict(launch.defines):
                driver.funcSetAttribute(function, _ALLOW_LARGE_CLUSTERS, 1)
            self._functions[key] = function
        order = [names.index(arg) for arg in launch.args if isinstance(arg, str)]
        others = [b"".join([arg]) for arg in launch.args[len(order) :]]  # they follow
        layout = "Q184x" * len(order) + "192s" * len(others)
        (x, y, z, *_), (u, v, w, *_) = (*launch.groups, 1, 1), (*launch.block, 1, 1)

        def run(addresses: Sequence[int], stream: int) -> None:
            values, table = _arguments.both
            struct.pack_into(layout, values, 0, *[addresses[k] for k in order], *others)
            driver.launchKernel(function, x, y, z, u, v, w, shared, stream, table, 0)

        return run


def _describe(index: int, api: str = "cupy") -> DeviceInfo:
    card = runtime.getDeviceProperties(index)
    version, units = runtime.driverGetVersion(), card["multiProcessorCount"]
    # Every card since Hopper has clusters of 8. Only a whole large one has 16.
    largest = 16 if units >= 114 and card["major"] < 11 else 8
    return DeviceInfo(
        api=api,
        name=card["name"].decode(errors="replace"),
        driver=f"CUDA {version // 1000}.{version % 1000 // 10}",
        kind="gpu",
        units=units,
        max_block=card["maxThreadsPerBlock"],
        max_shared=card["sharedMemPerBlockOptin"],
        max_buffer=card["totalGlobalMem"] // 3,
        cache=card["l2CacheSize"],
        warp=32,
        max_cluster=1 if card["major"] < 9 else largest,
    )
