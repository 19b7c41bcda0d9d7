"""Kernels of all four APIs, traced on the simulator whether or not there is a card."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from softmax_lab import simulator
from softmax_lab.core import errors
from softmax_lab.core.sources import tokens
from softmax_lab.core.types import ceil_div, poisoned
from softmax_lab.designs import registry
from softmax_lab.exercises import pictures, runner
from softmax_lab.exercises.inputs import Case
from softmax_lab.exercises.methods import Budget
from softmax_lab.exercises.verdict import Mistake
from softmax_lab.own.kernels import OwnKernel, lesson_design
from softmax_lab.simulator import memory

BLOCK = 64


@dataclass
class Simulated(runner.Runner):
    """Launches `answer[launch(rows, n)](*arguments)` on flat arrays.

    An argument is an input of the case, `rows`, `n`, or else the output, which starts
    unwritten. It is int32 if the right result is whole numbers, and otherwise float32.
    """

    arguments: str
    launch: Callable[[int, int], tuple[Any, Any]]
    budgets: Sequence[Budget] = ()
    api = "numba"

    def accept(self, answer: Any) -> None:
        if not hasattr(answer, "py_func"):
            cause = f"The answer must be a kernel, not {type(answer).__name__}."
            raise Mistake(f"{cause} Is @cuda.jit above it?", "form")
        if len(taken := self._parameters(answer)) != len(self.arguments.split(", ")):
            cause = f"The kernel must take ({self.arguments}), not ({', '.join(taken)})"
            raise Mistake(f"{cause}.", "form")

    def finish(self, answer: Any, plain: runner.Plain, notes: list[str]) -> None:
        run_on = functools.cache(plain)
        for budget in self.budgets:
            trace = run_on(*budget.shape, budget.block).trace
            if isinstance(budget.count, str):
                notes.append(self._spend(answer, budget, budget.count, trace))
            elif (found := budget.count(trace)) > budget.most:
                words = "On {} x {} values, ".format(*budget.shape)
                raise Mistake(words + budget.cause.format(found), "rule")

    def _spend(self, answer: Any, budget: Budget, count: str, trace: Any) -> str:
        spent, unit = getattr(trace, count), count.replace("_", " ")
        words = f"{unit.capitalize()}: {spent:,.7g}, with a budget of {budget.most:,}."
        if spent <= budget.most:
            return "On {} x {} values. ".format(*budget.shape) + words

        def picture() -> Any:
            names = zip(self.arguments.split(", "), self._parameters(answer))  # noqa: B905
            with contextlib.suppress(ValueError):  # the first block has no such array
                return trace.plot_accesses(dict(names).get(budget.array, budget.array))
            return pictures.cost(unit, spent, budget.most)

        raise Mistake(f"{words} {budget.cause}", "cost", repr(trace), picture)

    def _parameters(self, answer: Any) -> list[str]:
        return [*inspect.signature(answer.py_func).parameters]

    def run(self, answer: Any, case: Case, want: Any, **how: int) -> runner.Result:
        rows, n = case.shape
        arrays = {k: v for k, v in case.inputs.items() if isinstance(v, np.ndarray)}
        given = {"rows": rows, "n": n, **case.inputs}
        given |= {name: array.flatten() for name, array in arrays.items()}
        # To set one lane of a vector clang reads all four, which is not a mistake.
        is_compiled = isinstance(self, Compiled)
        make: Any = poisoned if is_compiled else memory.poisoned
        floats = case.first.dtype if is_compiled else "f4"
        output = make(want.size, np.dtype("i4" if want.dtype.kind == "i" else floats))
        outputs = itertools.chain([output], map(np.copy, itertools.repeat(output)))
        names = self.arguments.split(", ")  # only the first output is judged
        args = [given[name] if name in given else next(outputs) for name in names]
        if output.dtype == np.float16:  # such a kernel casts its float pointers
            args = [a.view("V2") if np.ndim(a) else a for a in args]
        blocks, threads = self.launch(rows, n)
        threads = case.block or threads
        launched = f"launched with {blocks} x {threads} threads"
        launched += "".join(f", in subgroups of {size}" for size in how.values())
        run: Any = simulator.trace if case.traced else simulator.launch
        try:
            kernel = registry.simulated(answer, threads)
            trace = run(kernel, blocks, threads, *args, **how if case.traced else {})
        except Exception as error:
            raise _from_error(error, launched) from error
        if trace and trace.faults:
            sizes = dict(zip(self._parameters(answer), map(np.size, args)))  # noqa: B905
            raise _from_fault(trace.faults, sizes, launched)
        for name, array in arrays.items():
            runner.must_be_unchanged(name, array, given[name])
        bits, blank = f"u{output.itemsize}", make(1, output.dtype)
        output[output.view(bits) == blank.view(bits)] = poisoned(1, output.dtype)
        return runner.Result(output.reshape(want.shape), trace, launched)


class Compiled(Simulated):
    """OpenCL, GLSL or CUDA C++, launched as the lesson kernel `like`, in blocks of 64.

    `groups(rows, n)` may give another number of blocks. The result has the type of x.
    The source must hold each word of `needs`.
    """

    def __init__(
        self, like: str, groups: Callable[[int, int], int] | None = None,
        needs: Sequence[str] = (), budgets: Sequence[Budget] = (),
    ) -> None:  # fmt: skip
        self.like, self.needs, self._design = like, needs, lesson_design(like)
        self.api, each = self._design.api, BLOCK if self._design.thread_per_row else 1
        count = groups or (lambda rows, n: ceil_div(rows, each))
        arguments = ", ".join([*self._design.operation.names, "rows", "n"])
        super().__init__(arguments, lambda *shape: (count(*shape), BLOCK), budgets)

    def untouched(self, answer: Any, stub: str) -> bool:
        code = _skeleton(stub.partition("\n")[2])
        return isinstance(answer, OwnKernel) and _skeleton(answer.source) == code

    def accept(self, answer: Any) -> None:
        traits, operation = self._design.traits, self._design.operation
        if not isinstance(answer, OwnKernel) or answer.design.api != self.api:
            cause = "The answer must be your own kernel, from a cell that starts with "
            cause += f"%%kernel NAME like={self.like}, or from own.kernel."
            raise Mistake(cause, "form")
        try:
            traits.toolchain.compiler()
            fixed = traits.toolchain.check(answer.program)  # a shader may fix its block
        except Exception as error:
            raise _from_error(error, "") from error
        if fixed not in (None, BLOCK) or answer.program.entry != operation.name:
            cause = f"Keep like={self.like}, and a workgroup of {BLOCK} invocations."
            raise Mistake(cause, "form")

    def run(self, answer: Any, case: Case, want: Any, **how: int) -> runner.Result:
        # A shader may not count on the size of a subgroup.
        sizes = self._design.traits.subgroups[1:]
        for size in sizes if "subgroup" in answer.source else ():
            other = super().run(answer, case, want, subgroup=size)
            if not np.allclose(other.value, want, 1e-2, 1e-6, equal_nan=True):
                return other
        return super().run(answer, case, want)

    def finish(self, answer: Any, plain: runner.Plain, notes: list[str]) -> None:
        for word in (k for k in self.needs if k not in tokens(answer.source)):
            raise Mistake(f"The task asks you to use {word}.")
        super().finish(answer, plain, notes)

    def _parameters(self, answer: Any) -> list[str]:
        return [each.name for each in registry.simulated(answer, BLOCK).parameters]


def _skeleton(source: str) -> list[str | int]:
    """The tokens of code in a language like C, with numbers for variables' names."""
    words = tokens(source)
    names = [a for a, b in itertools.pairwise(words) if a.isidentifier() and b == "="]
    return [names.index(word) if word in names else word for word in words]


def _from_error(error: Exception, launched: str) -> Exception:
    """A `Mistake` if the kernel is at fault, and otherwise `Unavailable`."""
    said, root = f"{error}\n{launched}", error.__cause__ or error
    if isinstance(error, errors.CompileError):
        return Mistake("It does not compile.", "compile", str(error), shrink=False)
    is_ours = isinstance(error, errors.Unsupported) or not launched
    if is_ours or not isinstance(root, errors.KernelError | RecursionError):
        return errors.Unavailable(f"The simulator could not run it. {error}")
    kind = "endless" if isinstance(error, errors.Endless) else "error"
    return Mistake("The kernel could not run to its end.", kind, said, shrink=False)


def _from_fault(faults: list[Any], sizes: dict[str, int], launched: str) -> Mistake:
    # A thread that leaves early also leaves its slot unwritten: tell the root cause.
    fault = next((f for f in faults if f.kind == "divergent-barrier"), faults[0])
    lines = dict(zip(fault.lines, fault.source, strict=True))
    evidence = [f"line {number}: {text}" for number, text in lines.items()]
    cause = f"{fault.kind.replace('t-b', 't b').capitalize()}: {fault.message}"
    text = "\n".join([*evidence, launched])
    return Mistake(cause, fault.kind, text, lambda: pictures.fault(fault, sizes))
