"""An operation on any array: by a kernel, or exactly."""

from typing import Any

import numpy as np

from softmax_lab.call import arguments, replay, running
from softmax_lab.call.arguments import Request
from softmax_lab.call.placement import place
from softmax_lab.core import SOFTMAX, Operation


def perform(operation: Operation, operands: tuple, *settings: Any) -> list[Any]:
    """Runs any operation, and returns its outputs.

    operands: its inputs, and then for each output an array to write to, or None.
    settings: the axis, the kernel, the result's `dtype`, and the operation's options.
    """
    if outputs := replay.attempt(operation.name, operands, settings):
        return outputs
    call = Request(operation, operands, *settings)
    device = running.device_for(call)
    if call.size:  # this refuses what does not fit, before a result is allocated
        place(call.kernel.design, call.dense(), device.info, call.is_on_device)
    outputs = call.make_outputs()
    if call.size and (done := running.run(device, call, arrays := call.raw())):
        replay.remember(operands, settings, call, arrays, *done)
    return outputs


def reference(
    x: Any,
    axis: int | None = -1,
    *,
    beta: float = 1.0,
    log: bool = False,
    masked_rows: str = "nan",
) -> np.ndarray:
    """Softmax or log-softmax as a float64 NumPy array: the measure of all kernels."""
    return exact(SOFTMAX, [x], axis, beta=beta, log=log, masked_rows=masked_rows)[0]


def exact(operation: Operation, inputs: list, axis: Any = -1, **options: Any) -> list:
    """An operation's outputs in float64."""
    return _on_rows(operation, inputs, axis, operation.variant(**options).reference)


def within_bound(
    operation: Operation, arrays: list, axis: Any = -1, tight: bool = False, **how: Any
) -> list:
    """Which elements of each output keep the bound, with the options in `how`."""
    variant = operation.variant(**how)
    return _on_rows(operation, arrays, axis, lambda r: variant.within_bound(r, tight))


def _on_rows(operation: Operation, operands: list, axis: Any, function: Any) -> list:
    """Moves the axis of the operands last, and that of the function's results back."""
    given = [arguments.on_host(each, "float64") for each in operands]
    first, axis = given[0].shape, arguments.check_axis(axis, given[0].ndim)
    rows = []
    for each, a in zip(operation.operands, given, strict=False):
        if a.shape != (shape := each.shape(first, axis)):
            raise ValueError(f"{each.name} has shape {a.shape}, not {shape}.")
        a = np.expand_dims(a, axis or 0) if each.per_row else a
        rows.append(a.ravel() if axis is None else np.moveaxis(a, axis, -1))
    if not given[0].size:  # NumPy takes no maximum of an empty row
        return [np.ones(each.shape(first, axis)) for each in operation.outputs]
    found = [a if axis is None else np.moveaxis(a, -1, axis) for a in function(rows)]
    shapes = [each.shape(first, axis) for each in operation.outputs]
    return [*map(np.reshape, found, shapes)]
