"""The operations as PyTorch custom ops, `torch.ops.softmax_lab.*`, with gradients."""

import ast
from typing import Any

import torch

from softmax_lab.call import api, arguments, arrays
from softmax_lab.core import SOFTMAX, Operation, Variant
from softmax_lab.core.softmax import BACKWARD, LOSS, LOSS_BACKWARD, OPERATIONS
from softmax_lab.designs import registry

_type_name = torch.compiler.assume_constant_result(lambda t: arguments.check_dtype(t))


def perform(operation: Operation, operands: tuple, *settings: Any) -> list[Any]:
    """`api.perform` through an op. torch.compile traces this, but not the op."""
    (axis, kernel, dtype, *options), count = settings, len(operation.inputs)
    x, out, given = operands[0], operands[count], [a for a in operands if a is not None]
    if torch.autograd.forward_ad._current_level >= 0:  # an op would drop the tangent
        raise NotImplementedError("These kernels have no forward-mode derivative.")
    if not all(isinstance(a, torch.Tensor) and a.device == x.device for a in given):
        raise ValueError(f"All arrays must be of the same kind: tensors on {x.device}.")
    records = torch.is_grad_enabled() and any(a.requires_grad for a in given)
    if records and out is not None:
        fault = "out= and grad= do not support automatic differentiation"
        raise RuntimeError(f"{fault}, but a tensor requires grad. Use torch.no_grad().")
    if not (kernel is None or isinstance(kernel, str)):  # an op takes no Python object
        if (kernel := registry.resolve(kernel)).role:
            raise ValueError("An own kernel needs its own custom op: see lesson 14.")
        chosen = [*kernel.settings.items(), ("device", kernel.device)]
        kernel = f"{kernel.name};{chosen}"
    is_cast = x.is_cuda and torch.is_autocast_enabled() and operation.name == "softmax"
    widens = is_cast and out is None and x.dtype in (torch.float16, torch.bfloat16)
    dtype = _type_name(dtype) if dtype is not None else "float32" if widens else None
    if not torch.compiler.is_compiling():  # our errors say more than the op's schema
        axis, options = arguments.check_axis(axis, x.ndim), operation.check(*options)
    found = _OPS[operation.name](*operands[:count], axis, kernel, dtype, *options)
    y, *rest = found if len(operation.outputs) > 1 else [found]
    if out is not None and (out.shape != y.shape or out.dtype != y.dtype):
        raise ValueError("out and grad must have the shape and the type of the result.")
    return [y if out is None else out.copy_(y), *rest]


def _kernel(text: str | None) -> Any:
    name, _, more = (text or "").partition(";")
    return registry.kernel(name, **dict(ast.literal_eval(more))) if more else text


def _second_derivative(g: Any, y: Any, dy: Any, axis: Any, log: bool) -> tuple:
    """The gradients of the backward pass's y and dy, where g is beta times dx's."""
    if log:
        return -g * y.exp() * dy.sum(axis, True), g - (g * y.exp()).sum(axis, True)
    mean_dy, mean_g = (y * dy).sum(axis, True), (y * g).sum(axis, True)
    return g * (dy - mean_dy) - dy * mean_g, y * (g - mean_g)


def _register(operation: Operation) -> Any:
    """`torch.library.custom_op` would be shorter, but takes the host a third longer."""
    if known := getattr(torch.ops.softmax_lab, operation.name, None):
        return known.default  # this module is being imported again
    count, outputs = len(operation.inputs), operation.outputs

    def run(*args: Any) -> Any:
        operands, (axis, kernel, *more) = args[:count], args[count:]
        operands += (None,) * len(outputs)
        found = api.perform(operation, operands, axis, _kernel(kernel), *more)
        return (*found,) if len(found) > 1 else found[0]

    def fake(*args: Any) -> Any:  # the outputs' shapes, types and strides, for tracing
        x, (axis, kernel, dtype, *_) = args[0], args[count:]
        plain = registry.resolve(_kernel(kernel) or "cpu/tuned").design.plain_type
        in_type = arrays.type_name(x) if x.is_floating_point() else plain
        type_of = Variant(operation, in_type, dtype or in_type, None).type_of
        shape = outputs[-1].shape(x.shape, arguments.check_axis(axis, x.ndim))
        empty = arrays.library_of(x).empty_like
        found = [empty(x, type_of(o), shape if o.per_row else None) for o in outputs]
        return (*found,) if len(found) > 1 else found[0]

    def dispatch(*args: Any) -> Any:
        if torch.is_grad_enabled() and any(a.requires_grad for a in args[:count]):
            return recorded.apply(*args)
        with torch._C._AutoDispatchBelowAutograd():
            return _OPS[operation.name](*args)

    def forward(ctx: Any, *args: Any) -> Any:
        ctx.settings, saved, output = args[count:], args[:count], dispatch(*args)
        if operation is SOFTMAX:  # a row that `masked_rows` fills does not depend on x
            x, axis, *_, fill = args
            saved = output, None if fill == "nan" else x.isneginf().all(axis, True)
        ctx.save_for_backward(*saved)
        return output

    def backward(ctx: Any, dy: Any, *_: Any) -> tuple:
        saved, settings = ctx.saved_tensors, ctx.settings
        if operation is LOSS:
            (dx,) = perform(LOSS_BACKWARD, (*saved, dy, None), *settings)
        elif operation is SOFTMAX:
            (y, filled), (axis, kernel, _dtype, log, beta, _fill) = saved, settings
            (dx,) = perform(BACKWARD, (y, dy, None), axis, kernel, None, log, beta)
            dx = dx if filled is None else dx.masked_fill(filled, 0)
        elif operation is BACKWARD:
            (y, first), (axis, *_between, log, beta) = saved, settings
            return *_second_derivative(beta * dy, y, first, axis, log), *[None] * 5
        else:
            raise NotImplementedError("cross_entropy has no second derivative.")
        return dx, *[None] * 6  # labels and settings have no gradient

    names = [f"Tensor {each.name}" for each in operation.inputs]
    names += ["int? axis", "str? kernel", "str? dtype"]
    names += [f"{type(v).__name__} {k}" for k, v in operation.options._asdict().items()]
    schema = f"({', '.join(names)}) -> ({', '.join(['Tensor'] * len(outputs))})"
    methods = {"forward": forward, "backward": backward}
    recorded: Any = type(operation.name, (torch.autograd.Function,), methods)
    name, tags = f"softmax_lab::{operation.name}", [torch.Tag.pt2_compliant_tag]
    torch.library.define(name, schema, tags=tags)
    torch.library.impl(name, "default", torch.compiler.disable(run))
    torch.library.impl(name, "Autograd", dispatch)
    torch.library.register_fake(name, fake)
    return getattr(torch.ops.softmax_lab, operation.name).default


_OPS = {operation.name: _register(operation) for operation in OPERATIONS}
