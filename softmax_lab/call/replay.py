"""Repeating a call of a tuned kernel without checking and planning it again.

A small softmax takes a few microseconds, and the checks take Python over ten times
that. So a call that has once passed them is remembered under everything that they
looked at, and the next one like it goes straight to the launch. A call on contiguous
arrays that differs from it only in their sizes is planned, but not checked again.
"""

import functools
import itertools
import math
from typing import Any

import numpy as np

from softmax_lab.call import arrays, layout
from softmax_lab.call.arguments import Request
from softmax_lab.core import Problem
from softmax_lab.designs.registry import Kernel

_CANNOT_CHANGE = (int, float, str, type(None), type, np.generic, np.dtype, Kernel)


@functools.lru_cache(maxsize=128, typed=True)  # 1.0 equals 1, but is no axis
def _slot(*_key: Any) -> list:
    """A list that is empty, or holds what was remembered under this key."""
    return []


def _any_shape(name: str, facts: list, settings: tuple) -> list:
    """The slot of a function that makes another shape's entry."""
    first, alike = facts[0], [fact == facts[0] if fact else None for fact in facts]
    return _slot(name, 0 in first[0], len(first[0]), first[1:], *alike, *settings)


def attempt(name: str, operands: tuple, settings: tuple) -> list[Any] | None:
    """The outputs, if a call like this is remembered."""
    at, facts, first = [], [], operands[0]
    try:
        library: Any = arrays.KNOWN[type(first)]
        for operand in operands:
            at.append(address := 0 if operand is None else library.address(operand))
            facts.append(operand is not None and library.facts(operand, address))
        if not (slot := _slot(name, *facts, *settings)):
            slot[:] = _any_shape(name, facts, settings)[0]((*first.shape,))
        launch, overlaps, context_now, context, card, outputs = slot
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError):
        if any(map(arrays.library_of, settings)):  # a mistake, which must not be kept
            _slot.cache_clear()
        return None  # the checks will say what is wrong, if anything is
    if context_now() != context:
        return None
    for i, k, low, high in overlaps:
        is_same = i < outputs[0][0] and at[i] == at[k] and facts[i] == facts[k]
        if low < at[k] - at[i] < high and not is_same:
            return None
    results = []
    for k, make in outputs:
        results.append(result := make(operands[k] if at[k] else first))
        at[k] = at[k] or library.address(result)
    launch(at, library.stream(first, card))
    return results


def remember(given: tuple, settings: tuple, call: Request, *how: Any) -> None:
    """Keeps a call, unless it converts an operand, or checks what may be changed."""
    (raw, device, launch, context), library = how, call.library
    operation, variant, axis = call.variant.operation, call.variant, call.axis
    places = [k for k, operand in enumerate(given) if operand is not None]
    others = [s for s in settings if type(s).__name__ != "dtype"]  # as PyTorch's is
    is_fixed = all(isinstance(setting, _CANNOT_CHANGE) for setting in others)
    is_fixed &= call.card is not None or not operation.check_values
    if not is_fixed or any(given[k] is not call.operands[k] for k in places):
        return
    # The places of two operands, and the distances between which they overlap.
    pairs = [(i, k) for i, k in itertools.combinations(places, 2) if k >= call.count]
    overlaps = [(i, k, *layout.overlap(raw[i], raw[k])) for i, k in pairs]
    rest, name = (device.context, context, call.card, call.makers), operation.name
    facts: Any = [a is not None and library.facts(a, library.address(a)) for a in given]
    _slot(name, *facts, *settings)[:] = launch, overlaps, *rest
    plan, size = call.kernel.design.plan, raw[0].itemsize

    def entry(shape: tuple) -> tuple:
        if device.context() != context:  # a kernel would be loaded into the wrong one
            return ()
        found = plan(Problem.of_shape(variant, shape, axis), device.info)
        launch = device.prepare(found, operation.names)
        spans = [(*p, -(span := size * math.prod(shape)), span) for p in pairs]
        return (launch, spans, *rest) if launch else ()

    is_plain = facts[0][1] is True and layout.address(raw[0]) % 16 == 0
    if is_plain and all(facts[k] == facts[0] for k in places):
        _any_shape(name, facts, settings)[:] = [entry]
