"""A learner's code as a `Kernel`, launched as one of the lesson kernels is."""

import dataclasses
import functools
import hashlib
import numbers
import re
from typing import Any

from softmax_lab.backends import Device, Role, numba_programs
from softmax_lab.core import DeviceInfo, Plan, Problem, Unavailable
from softmax_lab.core.sources import Parameter, Program
from softmax_lab.designs import Design, registry
from softmax_lab.designs.registry import Kernel

DEADLINE = 10.0  # seconds for one launch
_LONGEST_SOURCE = 200_000
# Launches have their own deadline. This one is for a worker that a stray store leaves
# stuck elsewhere. What compilers and crashes say is muted, and told in our own words.
_ROLE = Role("own", deadline=600, muted=2)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OwnKernel(Kernel):
    """Made by `own.kernel`. What it adds to `Kernel` is not public API."""

    program: Program

    @property
    def source(self) -> str:
        """The learner's code."""
        return self.program.text.lstrip("\n")

    @property
    def code(self) -> Program:
        return self.program

    def compile(self) -> None:
        """Compiles and checks the parameters, and runs nothing.

        Raises `CompileError` with the lines at fault, or `Unavailable` if there is no
        compiler. It needs no device.
        """
        try:
            handle = self.open()
        except Unavailable:
            self.design.traits.toolchain.check(self.program)
        else:
            handle.apply(Device.compile, self.program)


def kernel(
    code: Any, like: str = "opencl/shared", *, name: str | None = None, **settings: Any
) -> OwnKernel:
    """Your own `softmax(x, y, rows, n)`, for wherever a kernel of the catalog goes.

    code: source text in the API of `like`, or for numba a `@cuda.jit` function.
    like: the lesson kernel whose launch it gets: a thread for each row for `naive`,
        and a block for each row for the others.
    name: what tables and plots call it, after `api/own:`.
    settings: `block=`, `device=` and `operation=` as in `sl.kernel`, and `deadline=`,
        the seconds after which one launch is stopped.
    """
    model = lesson_design(like, settings.pop("operation", None))
    deadline = DEADLINE if (given := settings.pop("deadline", None)) is None else given
    is_real = isinstance(deadline, numbers.Real) and not isinstance(deadline, bool)
    if not is_real or not 0.01 <= deadline <= 3600:
        raise ValueError(f"deadline is 0.01 to 3600 seconds, not {deadline!r}.")
    text, pickled = _check_code(code, model)
    if name is None:
        name = f"{model.step}-{hashlib.sha256(text.encode()).hexdigest()[:4]}"
    is_one_line = isinstance(name, str) and name.isprintable()
    if not (is_one_line and 0 < len(name.strip()) <= 60):
        raise ValueError(f"name is one line of up to 60 characters, not {name!r}.")
    name, operation = f"{model.api}/own:{name}", model.operation
    type_of = operation.variant().type_of
    facts = [(o.name, type_of(o), o in operation.outputs) for o in operation.operands]
    parameters = operation.name, tuple(map(Parameter._make, facts)), model.integers
    program = Program(name, text, *parameters, float(deadline), pickled)
    plan = functools.partial(_plan, model, program)
    summary = f"your own, launched like {model.name}"
    design = dataclasses.replace(model, name=name, summary=summary, files=(), plan=plan)
    return OwnKernel(design, {}, role=_ROLE, program=program).changed(**settings)


def lesson_design(name: Any, operation: str | None = None) -> Design:
    known = dict.fromkeys(each.name for each in registry.declared() if each.integers)
    if not isinstance(name, str) or name not in known:
        listed = ", ".join(known)
        raise ValueError(f"{name!r} is not a lesson kernel. Choose from {listed}.")
    return registry.kernel(name, operation=operation).design


def _check_code(code: Any, model: Design) -> tuple[str, bytes]:
    """The code's text, and its pickle if it is a function."""
    if isinstance(code, str):
        if len(code) > _LONGEST_SOURCE:
            limit = f"A kernel has up to {_LONGEST_SOURCE:,} characters"
            raise ValueError(f"{limit}, not {len(code):,}.")
        if re.search("[\0\ud800-\udfff]", code):
            raise ValueError("The code holds a character that is not text. Retype it.")
        return code.replace("\r\n", "\n"), b""
    if not numba_programs.is_jitted(code):
        cure = " Put @cuda.jit above it." if callable(code) else ""
        if isinstance(code, Kernel):
            cure = " For other settings, write sl.kernel(my_kernel, block=64)."
        kind = type(code).__name__
        raise TypeError(f"Pass source text or a @cuda.jit function, not {kind}.{cure}")
    if not model.traits.is_python:
        raise ValueError(
            f"A @cuda.jit function cannot be launched like {model.name}. Pass "
            'like="numba/shared" for a block per row, or like="numba/naive" for a '
            "thread per row."
        )
    return numba_programs.freeze(code)


def _plan(
    model: Design, program: Program, problem: Problem, device: DeviceInfo, **given: Any
) -> Plan:
    """The lesson kernel's plan, with the learner's code in it."""
    if fixed := model.traits.backend.fixed_block(program):
        registry.check_block(fixed, device)
        if given.get("block", fixed) != fixed:
            raise ValueError(
                f"{program.name} fixes its workgroup at {fixed}. To choose the block "
                "from outside, write layout(local_size_x_id = 0) in;"
            )
        if "block" in model.settings:
            given["block"] = fixed
    (launch,) = model.plan(problem, device, **given).launches
    return Plan((dataclasses.replace(launch, source=program),))
