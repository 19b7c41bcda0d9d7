"""Numba CUDA: on an NVIDIA card if there is one, and otherwise on the simulator."""

import functools
import re
import warnings
from collections.abc import Callable
from typing import Any

from softmax_lab.backends import numba_programs
from softmax_lab.backends.cupy import CupyDevice
from softmax_lab.backends.device import Buffers, Device
from softmax_lab.backends.simulated import SimulatorDevice, arguments
from softmax_lab.core import CompileError, Plan, Program, Unavailable, power_of_two


class NumbaDevice(CupyDevice):
    """Numba compiles and launches. Memory, streams, timers and the copy are CuPy's."""

    toolchain = numba_programs  # type: ignore[assignment]

    def __init__(self, index: int) -> None:
        from numba import config, cuda

        if getattr(config, "ENABLE_CUDASIM", False) or not cuda.is_available():
            raise ImportError("Numba cannot reach the card")
        super().__init__(index, "numba")
        self._cuda = cuda
        # There is one wrapper for a stream, because Numba keeps a launch for each.
        self._stream = functools.lru_cache(maxsize=64)(cuda.external_stream)

    @classmethod
    def open(cls, wanted: int | str | None) -> Device:
        try:
            return super().open(wanted)
        except (Unavailable, ImportError) as error:
            if wanted is None:
                return SimulatorDevice("numba")
            raise Unavailable(
                f"Numba CUDA has no device {wanted!r}, but it always has 'simulator'. "
                f"A card needs numba-cuda and CuPy. ({error})"
            ) from None

    def check(self, program: Program) -> None:
        import numba

        function = numba_programs.load(program, simulated=False)
        types = [getattr(numba, each.type)[::1] for each in program.buffers]
        try:
            with self._cuda.gpus[self.index], warnings.catch_warnings():
                warnings.simplefilter("ignore")
                function.compile((*types, *[numba.int64] * len(program.integers)))
        except Exception as error:  # Numba and numba-cuda each have their own kinds
            raise typing_error(program, error) from None

    def prepare(self, plan: Plan, names: Any) -> None:
        return None

    def bind(self, plan: Plan, buffers: Buffers) -> Callable[[], Any]:
        import cupy
        from numba.cuda.core.errors import NumbaPerformanceWarning

        source = plan.launches[0].source
        if source.name == self.copy_file:
            return super().bind(plan, buffers)
        with self._cuda.gpus[self.index], warnings.catch_warnings():
            warnings.simplefilter("ignore", NumbaPerformanceWarning)  # a small grid
            stream = self._stream(cupy.cuda.get_current_stream().ptr)
            exact = isinstance(source, Program)
            views = {name: self._view(each, exact) for name, each in buffers.items()}
            load = functools.partial(numba_programs.kernel, simulated=False)
            kernels = [(load(k)[k.groups, k.block, stream], k) for k in plan.launches]
            calls = [(kernel, arguments(launch, views)) for kernel, launch in kernels]

        def run() -> None:
            with self._cuda.gpus[self.index]:
                for kernel, args in calls:
                    kernel(*args)

        return run

    def _view(self, buffer: Any, exact: bool) -> Any:
        """A flat CuPy array as Numba's.

        Numba keeps a record of every shape that it has seen, for ever. The catalog's
        kernels never ask for an array's length, so they are told one of a few.
        """
        changes = {"shape": (buffer.size if exact else power_of_two(buffer.size),)}
        interface = buffer.__cuda_array_interface__ | changes | {"stream": None}
        return self._cuda.from_cuda_array_interface(interface, owner=buffer, sync=False)


def typing_error(program: Program, error: Exception) -> CompileError:
    """What Numba says first, and the line that it points to."""
    log = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    said = [line.strip() for line in log.partition("\nDuring:")[0].splitlines()]
    said = [line for line in said if line and not line.startswith("Failed in")]
    words = " ".join(said[:3]).partition(' File "')[0][:400] or type(error).__name__
    place = re.search(r'File ".*", line (\d+):', log)
    where = f"line {place[1]}: " if place else ""
    return CompileError(f"{program.name} did not compile:\n{where}{words}")
