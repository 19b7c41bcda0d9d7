"""One way to look at the arrays of NumPy, CuPy, PyTorch and Numba.

No library is imported here but NumPy: whoever holds another's array has done that.
"""

import math
import operator
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from softmax_lab.core import Unavailable, storage


class Library:
    """How NumPy's arrays are read. Each subclass says how its library differs."""

    name = "numpy"

    def address(self, a: Any) -> int:
        return a.ctypes.data

    def facts(self, a: Any, address: int) -> tuple:
        """Its shape, True if contiguous or else its strides, and all else to check."""
        steps = a.flags.c_contiguous or a.strides
        return a.shape, steps, type(a), a.dtype, address & 15, a.flags.writeable

    def byte_strides(self, a: Any) -> tuple[int, ...]:
        return a.strides

    def card(self, a: Any) -> int | None:
        """The number of the CUDA device that holds the array, or None on the host."""
        return None

    def stream(self, a: Any, card: int | None) -> int:
        """The CUDA stream that work on the array must follow."""
        return 0

    def empty_like(self, a: Any, type_name: str, shape: Any = None) -> Any:
        """A new array, with its axes in the same order in memory as those of `a`."""
        return np.empty_like(a, type_name, subok=False, shape=shape)

    def raw(self, a: Any) -> Any:
        """The same memory as a NumPy or CuPy array, with 16-bit floats as integers."""
        return np.asarray(a).view(storage(a.dtype.name).newbyteorder(a.dtype.byteorder))

    def checked(self, a: Any, name: str, written: bool = False) -> Any:
        """The array ready to be read, or an error if the kernels cannot use it."""
        if isinstance(a, np.ma.MaskedArray):
            cure = f"Here a mask is -inf: pass {name}.filled(-np.inf)."
            raise TypeError(f"{name} is a NumPy masked array. {cure}")
        if written and isinstance(a, np.ndarray) and not a.flags.writeable:
            raise ValueError(f"{name} is read-only. Pass a writable array, or none.")
        return a

    def maker(self, is_given: bool, like: Any, type_name: str, shape: Any) -> Callable:
        """What turns an array into an output: itself if given, or a new one like it."""
        return lambda a: a if is_given else self.empty_like(a, type_name, shape)


class _Foreign(Library):
    """A library whose arrays are reached by their address."""

    def raw(self, a: Any) -> Any:
        at, card, held_as = self.address(a), self.card(a), storage(type_name(a))
        shape, strides = tuple(a.shape), self.byte_strides(a)
        if not math.prod(shape):
            return np.empty(shape, held_as)
        if card is None:  # a tensor's own `numpy` would forbid resizing it from then on
            fields = {"shape": shape, "strides": strides, "typestr": held_as.str}
            interface = {"version": 3, "data": (at, False), **fields}
            return np.asarray(SimpleNamespace(__array_interface__=interface, owner=a))
        cuda = _cupy().cuda
        pointer = cuda.MemoryPointer(cuda.UnownedMemory(at, 0, a, card), 0)
        return _cupy().ndarray(shape, held_as, pointer, strides)


class _CuPy(_Foreign):
    name, address = "cupy", operator.attrgetter("data.ptr")  # type: ignore[assignment]

    def facts(self, a: Any, address: int) -> tuple:
        steps = a.flags.c_contiguous or a.strides
        return a.shape, steps, type(a), a.dtype, address & 15, a.data.device_id

    def card(self, a: Any) -> int:
        return a.device.id

    def stream(self, a: Any, card: int | None) -> int:
        return sys.modules["cupy"].cuda.get_current_stream(card).ptr

    def empty_like(self, a: Any, type_name: str, shape: Any = None) -> Any:
        with a.device:
            return sys.modules["cupy"].empty_like(a, np.dtype(type_name), shape=shape)


class _Torch(_Foreign):
    name, address = "torch", operator.methodcaller("data_ptr")  # type: ignore[assignment]

    def facts(self, a: Any, address: int) -> tuple:
        steps, is_odd = a.is_contiguous() or a.stride(), not address or a.is_neg()
        return a.shape, steps, type(a), a.dtype, address & 15, a.device, is_odd

    def byte_strides(self, a: Any) -> tuple[int, ...]:
        return tuple(stride * a.element_size() for stride in a.stride())

    def card(self, a: Any) -> int | None:
        return a.get_device() if a.is_cuda else None

    def stream(self, a: Any, card: int | None) -> int:
        # This private function, which Triton uses too, is ten times as quick.
        quick = sys.modules["torch"]._C
        return 0 if card is None else quick._cuda_getCurrentRawStream(card)

    def empty_like(self, a: Any, type_name: str, shape: Any = None) -> Any:
        torch = sys.modules["torch"]
        if shape is None:
            return torch.empty_like(a, dtype=getattr(torch, type_name))
        return a.new_empty(shape, dtype=getattr(torch, type_name))

    def checked(self, a: Any, name: str, written: bool = False) -> Any:
        if a.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise TypeError(f"No gradient can reach {name} here. Pass {name}.detach().")
        if a.device.type not in ("cpu", "cuda"):
            raise TypeError(f"{name} is on {a.device}. Move it to the CPU or to CUDA.")
        if str(a.layout) != "torch.strided" or a.is_nested or hasattr(a, "get_mask"):
            raise TypeError(f"{name} is sparse, nested or masked. Pass a dense tensor.")
        if sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(a):
            raise TypeError(f"{name} is inside vmap or torch.func. Pass a whole batch.")
        if a.numel() and not a.untyped_storage().data_ptr():
            raise TypeError(f"{name} has no memory behind it. Pass a tensor that has.")
        if written and a.is_neg():
            raise ValueError(f"{name} is a negated view. Pass {name}.resolve_neg().")
        return a.resolve_neg()

    def maker(self, is_given: bool, like: Any, type_name: str, shape: Any) -> Callable:
        torch = sys.modules["torch"]
        if is_given:  # autograd then refuses a gradient that needed the old values
            return lambda a: torch.autograd.graph.increment_version(a) or a
        if shape is None and like.dtype == getattr(torch, type_name):
            return torch.empty_like
        return super().maker(is_given, like, type_name, shape)


class _Numba(_Foreign):
    name = "numba"

    def address(self, a: Any) -> int:
        return a.__cuda_array_interface__["data"][0]

    def facts(self, a: Any, address: int) -> tuple:
        steps = a.is_c_contiguous() or a.strides
        return a.shape, steps, type(a), a.dtype, address & 15, self.card(a)

    def card(self, a: Any) -> int:
        runtime, at = _cupy().cuda.runtime, self.address(a)
        return runtime.pointerGetAttributes(at).device if at else runtime.getDevice()

    def stream(self, a: Any, card: int | None) -> int:
        return a.__cuda_array_interface__.get("stream") or 0

    def empty_like(self, a: Any, type_name: str, shape: Any = None) -> Any:
        cuda, dtype, strides = sys.modules["numba.cuda"], np.dtype(type_name), None
        if shape is None:
            shape, order = a.shape, np.argsort(np.abs(a.strides), kind="stable")
            steps = np.cumprod([dtype.itemsize, *(shape[k] for k in order)])
            strides = tuple(steps[np.argsort(order)].tolist())
        with cuda.gpus[self.card(a)]:
            return cuda.device_array(shape, dtype, strides, stream=a.stream)


class _StandIn(Library):
    """What `softmax_lab.cuda.to_device` gives where there is no card."""

    name, address = "numba", operator.attrgetter("simulated.ctypes.data")  # type: ignore[assignment]

    def facts(self, a: Any, address: int) -> tuple:
        return *super().facts(a.simulated, address), type(a)

    def empty_like(self, a: Any, type_name: str, shape: Any = None) -> Any:
        return type(a)(super().empty_like(a.simulated, type_name, shape))

    def raw(self, a: Any) -> Any:
        return super().raw(a.simulated)


NUMPY = Library()
_LIBRARIES = {
    ("numpy", "ndarray"): NUMPY,
    ("cupy", "ndarray"): _CuPy(),
    ("torch", "Tensor"): _Torch(),
    ("numba.cuda.cudadrv.devicearray", "DeviceNDArray"): _Numba(),
    ("softmax_lab.simulator.host", "DeviceArray"): _StandIn(),
}
KNOWN: dict[type, Library] = {}


def library_of(array: Any) -> Any:
    """The `Library` that an array belongs to, or None for anything else."""
    if (kind := type(array)) not in KNOWN:
        for (module, name), library in _LIBRARIES.items():
            if issubclass(kind, getattr(sys.modules.get(module), name, ())):
                KNOWN[kind] = library
    return KNOWN.get(kind)


def type_name(array: Any) -> str:
    dtype = array.dtype
    return dtype.name if isinstance(dtype, np.dtype) else str(dtype).partition(".")[2]


def to_numpy(array: Any) -> np.ndarray:
    """Any library's array as a NumPy array of the same type."""
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    # These libraries' own copies follow their streams.
    for method in ("cpu", "copy_to_host", "get"):
        array = getattr(array, method)() if hasattr(array, method) else array
    library = library_of(array) or NUMPY
    return library.raw(array).view(type_name(array))


def _cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise Unavailable("CUDA data needs CuPy: pip install cupy-cuda12x.") from None
    return cupy
