"""Looking inside a call: what the host would launch, and what the stages exchange.

What is shown here is for reading. Plans, and the names of regimes and buffers, may
change from one release to the next.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softmax_lab.call import arguments, layout, running
from softmax_lab.call.arguments import Request
from softmax_lab.call.placement import in_one_run, place
from softmax_lab.core import DeviceInfo, Plan, Problem
from softmax_lab.designs import registry
from softmax_lab.designs.registry import Kernel

__all__ = ["Account", "buffers", "plan"]


@dataclass(frozen=True, repr=False)
class Account:
    """What one call would launch. It prints as a few lines of text."""

    problem: Problem  # what the kernel is given, once the host has arranged the arrays
    plan: Plan
    lines: list[tuple[str, str]]

    def __repr__(self) -> str:
        return "\n".join(f"{label:8}{text}" for label, text in self.lines if text)


def plan(
    kernel: Kernel | str,
    shape_or_array: Any,
    axis: int | None = -1,
    *,
    dtype: Any = None,
    log: bool = False,
    beta: float = 1.0,
    device: DeviceInfo | int | str | None = None,
) -> Account:
    """What `kernel` would launch for the whole of an array. Nothing is run.

    shape_or_array: an array, or a tuple of integers for a dense array of that shape.
    dtype: with a shape, the array's type (float32 by default). With an array, the
        result's type, as in `sl.softmax`.
    device: a device's number or part of its name, or a `DeviceInfo`, which describes
        a device that need not be here. By default, the kernel's own.
    """
    kernel = registry.resolve(kernel)
    if not isinstance(device, DeviceInfo):
        kernel = kernel if device is None else kernel.changed(device=device)
        device = kernel.open().info
    elif device.api != kernel.design.api:
        wanted = f"a DeviceInfo whose api is {kernel.design.api!r}, not {device.api!r}"
        raise ValueError(f"{kernel.name} needs {wanted}: each API has its own limits.")
    if isinstance(shape := shape_or_array, tuple):
        if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
            raise ValueError(f"A tuple is a shape, and {shape} is none. Pass a list.")
        type_name = arguments.check_dtype("float32" if dtype is None else dtype)
        zeros = np.broadcast_to(np.zeros((), type_name), shape)
        call = _request(kernel, zeros, axis, None, log=log, beta=beta)
        whole = call.dense()
    else:
        call = _request(kernel, shape_or_array, axis, dtype, log=log, beta=beta)
        whole = layout.problem_of(call.variant, _views(call))
    if kernel.design.layout == "any" and not call.is_on_device:  # it is sent packed
        whole = Problem.dense(call.variant, *whole.shape)
    runs, slabs = place(kernel.design, whole, device, True)
    count, sent = place(kernel.design, whole, device, call.is_on_device)
    note = f"from host memory it goes in {count:,} pieces, each with its own plan"
    if runs > 1:
        note = f"it is too large for one run: this is the first of {count:,} pieces"
    problem = next(sent if runs > 1 else slabs).problem
    chosen, variant = kernel.plan(problem, device), call.variant

    options = variant.chosen()
    what = "log-" * options.pop("log", False) + variant.operation.name
    what += f" of {variant.in_type} {call.shape}, axis {axis}"
    what += "".join(f", {name} {value:g}" for name, value in options.items())
    what += f", to {variant.out_type}" * (variant.out_type != variant.in_type)
    fold = "outside {:,} x n {:,} x inside {:,}".format(*whole.shape)
    if problem.inside != whole.inside and kernel.design.wants_rows:
        fold += f", which the host packs into {whole.rows:,} rows"
    lines = [("kernel", f"{kernel.label} on {device.name}"), ("call", what)]
    lines += [("fold", fold), ("regime", chosen.regime), ("why", chosen.why)]
    for each in chosen.launches:
        grid, block = _times(each.groups), _times(each.block)
        size = f"parts {grid}" if call.is_on_device else f"grid {grid}, block {block}"
        size += f", {each.shared:,} bytes of shared memory" * bool(each.shared)
        defines = " ".join(f"{name}={value}" for name, value in each.defines)
        lines += [("launch", f"{each.entry}: {size}"), ("", defines)]
    lines += [("buffer", f"{k}: {n:,} {t}") for k, (n, t) in chosen.scratch.items()]
    return Account(problem, chosen, [*lines, ("note", note * (count > 1))])


def buffers(
    kernel: Kernel | str,
    x: Any,
    axis: int | None = -1,
    *,
    dtype: Any = None,
    log: bool = False,
    beta: float = 1.0,
) -> dict[str, np.ndarray]:
    """Runs `kernel` on a copy of x, and returns the buffers between its launches.

    A buffer with a number for each element has the shape of x. One with a number for
    each row has that shape without `axis`. Any other is flat. `opencl/staged` has:

    maxima   each row's maximum (of -x, if beta is negative)
    sums     each row's sum of exponentials
    between  the exponentials, or with `log` the shifted and scaled values
    """
    kernel, options = registry.resolve(kernel), {"log": log, "beta": beta}
    call = _request(kernel, x, axis, dtype, **options)
    # Rows reach the kernel in the order of memory. Here that must be the order of the
    # indices, or the buffers could not be given the shape of x.
    x, handle = call.operands[0], kernel.open()
    moves = call.axis is not None and kernel.design.wants_rows
    x = np.array(np.moveaxis(x, axis or 0, -1) if moves else x, order="C")
    views = _views(_request(kernel, x, -1 if moves else axis, dtype, **options))
    whole = layout.problem_of(call.variant, views)
    slab = in_one_run(kernel.design, whole, handle.info)
    chosen = kernel.plan(slab.problem, handle.info)
    found = running.execute(handle, slab, views, chosen, list(chosen.scratch))
    for name, array in found.items():
        if name in chosen.per_row:
            shape = () if call.axis is None else np.delete(call.shape, call.axis)
            found[name] = array.reshape(shape)
        elif array.size == x.size:
            array = array.reshape(x.shape)
            found[name] = np.moveaxis(array, -1, axis or 0) if moves else array
    return {name: found[name] for name in chosen.scratch}


def _request(kernel: Kernel, x: Any, axis: Any, dtype: Any, **options: Any) -> Request:
    """A call on x, with zeros for any further input."""
    x = arguments.on_host(x, kernel.design.plain_type)
    if not x.size:
        raise ValueError(f"Nothing is launched for an empty array, such as {x.shape}.")
    axis, operands = arguments.check_axis(axis, x.ndim), [x]
    operation = kernel.design.operation
    type_of, others = operation.variant(x.dtype.name).type_of, operation.inputs[1:]
    operands += [np.zeros(each.shape(x.shape, axis), type_of(each)) for each in others]
    options = operation.options._asdict() | options
    settings = axis, kernel, dtype, *map(options.get, operation.options._fields)
    return Request(operation, operands + [None] * len(operation.outputs), *settings)


def _times(sizes: tuple[int, ...]) -> str:
    return " x ".join(f"{size:,}" for size in sizes)


def _views(call: Request) -> list[np.ndarray]:
    call.make_outputs()
    with layout.folded(call.variant, call.raw(), call.axis, True) as views:
        return views
