"""A compiled kernel, and giving it its arguments."""

import functools
import numbers
from typing import Any

import numpy as np

from softmax_lab.simulator.compiled import types
from softmax_lab.simulator.compiled.emit import Emitter
from softmax_lab.simulator.compiled.machine import Machine
from softmax_lab.simulator.compiled.program import Program, Variable
from softmax_lab.simulator.compiled.types import Type
from softmax_lab.simulator.scheduler import SHARED_BYTES, Scheduler, check_count


class CompiledKernel:
    def __init__(self, program: Program, name: str) -> None:
        self.program, self.__name__ = program, name
        entry, self.parameters = program.kernels[name]
        self._emitted = functools.cache(lambda emitter: emitter(program).kernel(entry))

    def bind(self, scheduler: Scheduler, args: list, shared_bytes: int) -> None:
        """Has the scheduler's threads run this kernel on these arguments."""
        variables = self.program.variables
        used = shared_bytes + sum(v.type.size for v in variables if v.space == "shared")
        if used > SHARED_BYTES:
            asked = f"A block asks for {used:,} bytes of shared memory"
            raise ValueError(f"{asked}, and the limit is {SHARED_BYTES:,}.")
        machine = Machine(scheduler, self.program, shared_bytes)
        pairs = self._paired(args, scheduler.blockDim, shared_bytes)
        machine.values = [_value(machine, *pair) for pair in pairs]
        machine.pushed = machine.values[sum(bool(p.space) for p in self.parameters) :]
        # An estimate has an emitter of its own.
        run = self._emitted(getattr(scheduler.recorder, "emitter", Emitter))
        values = [] if self.program.block else machine.values

        def thread() -> None:
            # Each thread gets its own copy of a struct, which it may change.
            given = (machine.variable(v) if type(v) is Variable else v for v in values)
            run(machine, *given)

        scheduler.kernel, scheduler.begin = thread, machine.renew_shared
        scheduler.name, scheduler.barrier_name = self.__name__, self.program.barrier
        scheduler.shared_bytes, scheduler.is_alone = used, True
        if scheduler.recorder and self.program.block:
            scheduler.subgroup = scheduler.recorder.subgroup

    def _paired(self, args: list, block: tuple, shared_bytes: int) -> list[tuple]:
        wanted = self.parameters
        if self.program.block:  # a shader's arrays go to its bindings, in order
            if self.program.block != block:
                size = " x ".join(map(str, self.program.block)) + " invocations"
                raise ValueError(f"The shader fixes its workgroup at {size}.")
            arrays = [each for each in args if isinstance(each, np.ndarray)]
            pushed = [each for each in args if not isinstance(each, np.ndarray)]
            bindings = sum(each.space == "global" for each in wanted)
            args = arrays[:bindings] + pushed[: len(wanted) - bindings]
        elif len(args) < len(wanted):  # OpenCL's local arguments may be left out
            args = list(args)
            for k in (k for k, each in enumerate(wanted) if each.space == "shared"):
                args.insert(k, shared_bytes)
        check_count(self.__name__, [each.name for each in wanted], args)
        return list(zip(wanted, args, strict=True))


def _value(machine: Machine, parameter: Variable, given: Any) -> Any:
    name, kind, space, _ = parameter
    if space == "shared":  # a number of bytes, or PyOpenCL's LocalMemory
        size = given.__index__() if hasattr(given, "__index__") else given.size
        return machine.declare(Variable(name, types.array(kind, 0), "dynamic"), size)
    if space == "global":
        _check_array(name, kind, given)
        return machine.argument(name, given, machine.scheduler.skews.get(id(given), 0))
    if isinstance(given, np.void | bytes) and len(content := bytes(given)) == kind.size:
        return parameter._replace(content=content) if space else kind.read(content)
    wanted: Any = {"int": numbers.Integral, "float": numbers.Real}.get(kind.kind, ())
    if not isinstance(given, wanted):
        words = {"int": "an integer", "float": "a number"}
        what = words.get(kind.kind, f"a NumPy record of {kind.size} bytes")
        raise TypeError(f"{name} must be {what}, not {type(given).__name__}.")
    if kind.kind == "int" and not -(2 ** (kind.bits - 1)) <= int(given) < 2**kind.bits:
        raise ValueError(f"{name} has {kind.bits} bits, which cannot hold {given}.")
    return int(given) % 2**kind.bits if kind.kind == "int" else kind.cast(given)


def _check_array(name: str, kind: Type, given: Any) -> None:
    """A card would read an array of another type as garbage, without a word."""
    if not isinstance(given, np.ndarray) or given.dtype.hasobject:
        raise TypeError(f"{name} must be a NumPy array, not {type(given).__name__}.")
    if not given.flags.c_contiguous:
        raise ValueError(f"{name} must be contiguous. Pass {name}.copy().")
    if any(each.kind != "float" for _, each in kind.members):
        return  # a struct may stand for anything
    kind = kind.scalars[0]
    is_float = given.dtype.kind == "f"
    differs = given.itemsize != kind.size or (kind.kind == "float") != is_float
    if kind.bits >= 32 and differs and given.dtype.kind in "iuf":
        wanted = f"{kind.kind}{kind.bits}"
        cause = f"{name} holds {given.dtype}, but the kernel takes it for {wanted}"
        raise TypeError(f"{cause}. Pass {name}.astype(np.{wanted}).")
