"""Holds a result against the right one, and says how the two differ."""

import contextlib
import functools
import reprlib
from typing import Any

import numpy as np

from softmax_lab.core.types import is_poison
from softmax_lab.exercises import pictures
from softmax_lab.exercises.inputs import Case
from softmax_lab.exercises.targets import Target
from softmax_lab.exercises.verdict import Mistake

_SHOWN = 49  # the most elements that are printed in full


def compare(got: Any, want: Any, case: Case, target: Target) -> None:
    """Raises a `Mistake` unless `got` is right. Its cause says only what is seen."""
    if not isinstance(want, np.ndarray):
        if not _equal(got, want):
            both = f"{show('yours', got)}\n{show('right', want)}"
            raise Mistake(f"The result differs. {case.cause}".strip(), "value", both)
        return
    got = _as_array(got, want.shape)
    good = target.close(got, want, case.inputs)
    if good.all():
        return
    unwritten = is_poison(got) & ~good
    place = tuple(map(int, np.argwhere(unwritten if unwritten.any() else ~good)[0]))
    yours = "never written" if unwritten.any() else f"{got[place]:.7g}"
    cause = f"Element {list(place)} is {yours}, and should be {want[place]:.7g}."
    row = place[:-1] if got.size > _SHOWN else ()  # `show` might leave that row out
    parts = {"yours": got[row], "right": want[row]}.items()
    evidence = [show(f"{name}{[*row] or ''}", values) for name, values in parts]
    evidence.append(f"wrong: {(~good).sum()} of {good.size}")
    kind, more = "unwritten", "The output starts full of garbage, and not of zeros."
    if not unwritten.any():
        special = case.if_finite if np.isfinite(got[place]) else ""
        kind, more = "value", special or case.cause or _symptom(got, want, place)
    cause = f"{cause} {more}".strip()
    draw = functools.partial(pictures.comparison, got, want, good, unwritten, place)
    raise Mistake(cause, kind, "\n".join(evidence), draw)


def show(name: str, value: Any) -> str:
    """`name = value`, shortened to fit a verdict."""
    if not isinstance(value, np.ndarray):
        number = isinstance(value, np.generic)
        return f"{name} = {value!s}" if number else f"{name} = {reprlib.repr(value)}"
    prefix = f"{name} = "
    digits: Any = {"float_kind": lambda number: f"{number:.6g}"}
    layout: Any = {"separator": ", ", "prefix": prefix, "threshold": _SHOWN}
    text = np.array2string(value, max_line_width=88, formatter=digits, **layout)
    return prefix + text + (f"  (shape {value.shape})" if "..." in text else "")


def _equal(got: Any, want: Any) -> bool:
    if isinstance(want, tuple):
        fits = isinstance(got, tuple | list) and len(got) == len(want)
        return fits and all(map(_equal, got, want))
    return isinstance(got, int | float | str | np.generic) and bool(got == want)


def _as_array(got: Any, shape: tuple[int, ...]) -> np.ndarray:
    if hasattr(got, "copy_to_host"):
        raise Mistake("The result is still on the device: copy it to the host.", "form")
    try:
        array = np.asarray(got)
    except (TypeError, ValueError):
        array = np.empty(0, object)
    if array.dtype.kind not in "iuf":
        raise Mistake("The result must be numbers.", "form", show("yours", got))
    if array.shape != shape:
        raise Mistake(f"The result has shape {array.shape}, not {shape}.", "form")
    return array


def lookalike(results: list[tuple[Case, Any]], target: Target) -> str:
    """The cause whose wrong formula gives every one of these results, if only one."""
    found, near = [], functools.partial(np.allclose, rtol=1e-4, equal_nan=True)
    for cause, formula in target.lookalikes.items():
        with contextlib.suppress(ValueError, IndexError, TypeError):  # it does not fit
            pairs = ((got, formula(**case.inputs)) for case, got in results)
            if all((near if type(b) is np.ndarray else _equal)(a, b) for a, b in pairs):
                found.append(cause)
    return found[0] if len(found) == 1 else ""


def _symptom(got: np.ndarray, want: np.ndarray, place: tuple[int, ...]) -> str:
    if got.dtype == np.float16 and np.isclose(got[place], want[place], 0.02, 2e-7):
        return "That is close, but more than one ulp off."
    if got.ndim and len(got) > 1 and place[0] and (got[place[0]] == got[0]).all():
        return "This repeats the first row's result."
    if got.ndim == 2 and np.isclose(want[place[0]].sum(), 1):
        return f"Its row adds up to {got[place[0]].sum(dtype=float):.6g}."
    return ""
