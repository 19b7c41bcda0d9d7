"""The public functions that run a kernel."""

from typing import Any

from softmax_lab.call.api import perform
from softmax_lab.core.softmax import BACKWARD, CROSS_ENTROPY, LOSS, SOFTMAX
from softmax_lab.designs.registry import Kernel, find, resolve


def softmax(
    x: Any,
    axis: int | None = -1,
    *,
    beta: float = 1.0,
    kernel: Kernel | str | None = None,
    out: Any = None,
    dtype: Any = None,
    masked_rows: str = "nan",
) -> Any:
    """The softmax of `beta * x` along `axis`, or over the whole array for None.

    x: an array of NumPy, CuPy, PyTorch or Numba, or a list. The result is of the
        same kind and type, on the same device. An element of -inf is masked.
    kernel: a name from `sl.catalog()`, or an `sl.kernel(...)`. By default the tuned
        kernel for where the data is.
    out: where to write the result. It may be `x`.
    dtype: float32, to widen the result of 16-bit input.
    masked_rows: what a row of nothing but masks gives: "nan", "zero" or "uniform".
    """
    run = _runner(x, out)
    return run(SOFTMAX, (x, out), axis, kernel, dtype, False, beta, masked_rows)[0]


def log_softmax(
    x: Any,
    axis: int | None = -1,
    *,
    beta: float = 1.0,
    kernel: Kernel | str | None = None,
    out: Any = None,
    dtype: Any = None,
    masked_rows: str = "nan",
) -> Any:
    """The logarithm of `softmax`, with the same arguments, and without underflow."""
    run = _runner(x, out)
    return run(SOFTMAX, (x, out), axis, kernel, dtype, True, beta, masked_rows)[0]


def softmax_backward(
    y: Any,
    dy: Any,
    axis: int | None = -1,
    *,
    beta: float = 1.0,
    log: bool = False,
    kernel: Kernel | str | None = None,
    out: Any = None,
) -> Any:
    """The gradient dx, from the result `y` of `softmax` and the gradient `dy` of that.

    With `log`, y is the result of `log_softmax`. `out` may be `y` or `dy`.
    """
    run = _runner(y, out, dy)
    return run(BACKWARD, (y, dy, out), axis, kernel, None, log, beta)[0]


def cross_entropy(
    x: Any,
    labels: Any,
    axis: int = -1,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    grad: Any = None,
    kernel: Kernel | str | None = None,
) -> Any:
    """The loss of each row of logits, in float32, or in float64 for float64.

    labels: each row's true class, or `ignore_index` for a loss and a gradient of 0.
    label_smoothing: the share of the target that is spread evenly over all classes.
    grad: where to write the gradient of the sum of the losses. It may be `x`.
    """
    run = _runner(x, grad)
    settings = axis, kernel, None, ignore_index, label_smoothing
    named = kernel if run is perform else None  # a lesson kernel has no LOSS
    if grad is None and (named is None or find(resolve(named).name, LOSS)):
        return run(LOSS, (x, labels, None), *settings)[0]
    return run(CROSS_ENTROPY, (x, labels, grad, None), *settings)[1]


def _runner(x: Any, out: Any, dy: Any = None) -> Any:
    """`perform`, or its stand-in if PyTorch has to know of the call."""
    if not hasattr(x, "is_cuda"):  # a test for a tensor that torch.compile can trace
        return perform
    import torch

    needs_grad = x.requires_grad or getattr(out, "requires_grad", 0)
    if (
        torch.compiler.is_compiling()
        or ((needs_grad or getattr(dy, "requires_grad", 0)) and torch.is_grad_enabled())
        or (out is None and x.dtype.itemsize == 2 and torch.is_autocast_enabled())
        or torch.autograd.forward_ad._current_level >= 0
    ):
        from softmax_lab.call import autograd

        return autograd.perform
    return perform
