"""Both front ends of the simulator, made to write code that reports to a `Sampler`.

The code tells of each basic block that it enters. It keeps the two sides of each
comparison in `_sides`, and lets the sampler move a loop's variables on after a round.
"""

import operator
import re
from collections.abc import Iterator
from typing import Any

from numba.core import ir, types
from numba.core.ir_utils import find_topo_order, get_definition, guard
from numpy import int64

from softmax_lab.estimating.compiler import Compiled, Op
from softmax_lab.simulator.compiled.emit import Emitter
from softmax_lab.simulator.compiled.program import Step, Value
from softmax_lab.simulator.compiled.types import INT
from softmax_lab.simulator.inference import Typed
from softmax_lab.simulator.names import Known
from softmax_lab.simulator.numerics import Range
from softmax_lab.simulator.sites import Statement
from softmax_lab.simulator.translation import Writer

_NAMES = {
    "compare": "[usf]?[ou]?(eq|ne|lt|le|gt|ge)",
    "copy": "same|extend|truncate|bitcast|int|bool",
    "part": "make|nothing|fill|len|variable|return|unreachable",
    "convert": "tofloat|sitofp|fpto.i|float2.*",
    "barrier": "syncthreads.*",
    "input": r".*(Idx|Dim)\..|get_.*|grid|gridsize|array",
    "call": ".*_sync|syncwarp|printf?",
    "div": "(true|floor|[su])div|divmod",
    "rem": "s?mod|[su]rem",
    "shl": "lshift",
}
_OPAQUE = "call", "load", "atomic", "part", "barrier", "input"  # they convert nothing
_INEXACT = {"cupy": [], "opencl": ["div"]}  # in Vulkan, every function may be inexact


def _common(name: str) -> str:
    """The name by which `compiler` knows an operation."""
    return next((new for new, old in _NAMES.items() if re.fullmatch(old, name)), name)


def _ending(loop: str, variables: list[str], bits: Any = ()) -> str:
    listed = f"[{', '.join(variables)}]"
    return f"{listed} = _run.recorder.round({loop}, {listed}, _sides, {bits}); "


class ProbedEmitter(Emitter):
    """For CUDA C++, OpenCL and GLSL."""

    def _block(self, label: str) -> Iterator[Statement]:
        if self._numbers[label] == 0:  # a function begins
            blocks = self._blocks.items()
            ops = [self._op(k, step) for k, steps in blocks for step in steps]
            jumps = {k: (steps[-1].detail or {}).values() for k, steps in blocks}
            self._code = Compiled(ops, jumps)
            yield Statement("_sides = {}")
        visit = f"run.recorder.visit({self._constant(self._code)}, {label!r})"
        yield Statement(visit, key=label)
        yield from super()._block(label)

    def _step(self, step: Step, label: str) -> str:
        text = super()._step(step, label)
        if step.result and _common(step.op) == "compare" and not step.result.type.count:
            sides = "{s0}, {s1}" if step.op[0] == "s" else "{all}"
            sides = self._format(sides, step.result.type, step.args)
            return f"_sides[{step.result.code!r}] = {sides}\n{text}"
        return text

    def _loop(self, inside: range) -> tuple:
        labels = [label for label, k in self._numbers.items() if k in inside]
        steps = (step for label in labels for step in self._blocks[label])
        stored = {s.args[0].code: s.args[1].type for s in steps if s.op == "store"}
        kinds = {k: t for k, t in stored.items() if k in self._plain and t.bits}
        bits = [kind.bits * (kind.kind != "float") for kind in kinds.values()]
        loop = self._code.loops.get(labels[0])
        ending = _ending(self._constant(loop), [*kinds], bits) if loop else ""
        return *super()._loop(inside)[:2], ending

    def _op(self, label: str, step: Step) -> Op:
        name, result, args, line, detail = step
        kind = (result or [Value("", INT), *args][-1]).type
        to = result.code if result and name != "variable" else str(id(step))
        if name in ("load", "store") and args[0].code in self._plain:
            name, to, args = "copy", to if result else args[0].code, args[-1:]
        elif name in ("load", "store", "atomic"):
            args = args[:1]
        elif name == "phi":  # as after &&, it also depends on the way that led here
            args += tuple(a for k in detail for a in self._blocks[k][-1].args)
        elif name == "formula":
            name = "call" if re.search(r"(m|run)\.(?!length)\w+\(", detail) else "part"
            name = "barrier" if "run.barrier" in detail else name
        name = _common(name)
        scalars = [a.type.scalar for a in args if name in ("compare", "convert")]
        kinds = [f"{each.kind}{each.bits}" for each in (kind.scalar, *scalars)]
        if kind.scalar.kind == "float" and name != "fma":
            name = name.removeprefix("f")
        is_fast = detail == "fast" or name in _INEXACT.get(self.program.api, [name])
        fixed = self.program.constants
        codes = tuple("" if c.isdigit() or c in fixed else c for c, _ in args)
        times = 5 if name == "reduce" else kind.count or 1  # five levels of shuffles
        return Op(label, line, name, to, codes, _widest(kinds), is_fast, times)


class _Zip:
    """`zip`, in a form that can be entered anywhere, as arrays and ranges can."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return min(map(len, self._parts))

    def __getitem__(self, k: int) -> tuple:
        return tuple(part[k] for part in self._parts)


_WALKS: dict[str, Any] = {"zip": _Zip}
_WALKS["enumerate"] = lambda items, start=0: _Zip(Range(start, int64(2**62)), items)


class ProbedWriter(Writer):
    """For Numba."""

    def __init__(self, typed: Typed) -> None:
        blocks, self._typed = typed.ir.blocks, typed
        order = find_topo_order(blocks)
        ops = [op for k in order for s in blocks[k].body for op in self._ops(k, s)]
        jumps = {k: blocks[k].terminator.get_targets() for k in order}
        self._code, self._counters = Compiled(ops, jumps), dict[int, list[str]]()
        super().__init__(typed)

    def _ending(self, head: int) -> str:
        steps = self._blocks[head].find_insts(ir.Assign)
        joined = (s.target for s in steps if getattr(s.value, "op", "") == "phi")
        names = [*map(self._text, joined), *self._counters.get(head, [])]
        return _ending(self._value(self._code.loops[head]), names)

    def _statement(self, step: Any, label: int) -> str:
        source: Any = getattr(step, "value", None)
        text, op = "_sides = {}\n" * (step is self._steps[0]), getattr(source, "op", "")
        if step is self._blocks[label].body[0]:
            text += f"_run.recorder.visit({self._value(self._code)}, {label})\n"
        if op == "getiter":
            to, items = self._text(step.target), self._text(source.value)
            length = f"{self._value(len)}({items})"
            return f"{text}{to}, {to}_k, {to}_n = {items}, 0, {length}"
        if op == "iternext":
            to, items = self._text(step.target), self._text(source.value)
            self._counters[label] = [k := f"{items}_k"]
            text += f"_sides[{step.target.name!r}] = {k}, {items}_n\n"
            return f"{text}{to} = {items}[{k}] if {k} < {items}_n else ...; {k} += 1"
        if op == "binop" and _common(source.fn.__name__) == "compare":
            sides = ", ".join(map(self._text, (source.lhs, source.rhs)))
            text += f"_sides[{step.target.name!r}] = {sides}\n"
        return text + super()._statement(step, label)

    def _value(self, value: Any) -> str:
        if isinstance(value, Known) and value.name in _WALKS:
            value = _WALKS[value.name]
        return super()._value(value)

    def _ops(self, label: int, step: Any) -> list[Op]:
        source: Any = getattr(step, "value", None)
        to, name, used, kind = str(id(step)), "copy", step.list_vars(), None
        if isinstance(step, ir.Branch):
            name = "jump"
        elif isinstance(step, ir.SetItem | ir.StaticSetItem):
            name, used = "store", [getattr(step, "index_var", step.index), source]
            kind = getattr(self._type(step.target), "dtype", None)
        elif isinstance(step, ir.Assign):
            to, kind = step.target.name, self._type(step.target)
            used = [each for each in used if each is not step.target]
            if isinstance(source, ir.Expr):
                name, used = self._named(source, kind)
            elif isinstance(source, ir.Arg) or "cuda." in str(source):
                name = "input"

        def op(name: str, to: str, args: list[str], *kinds: Any) -> Op:
            widest, is_fast = _widest([*map(_kind, kinds)]), self._typed.is_fast
            return Op(label, step.loc.line, name, to, tuple(args), widest, is_fast)

        # Numba converts each operand to the type that the operation takes.
        found = self._typed.calls.get(source) if name not in _OPAQUE else None
        wanted = {"store": [None, kind], "convert": [kind]}.get(name)
        wanted = wanted or (found.args if found else [])
        args, ops = [each.name for each in used], []
        for k, (old, new) in enumerate(zip(map(self._type, used), wanted)):  # noqa: B905
            if "" != _kind(old) != _kind(new) != "" and "f" in _kind(old) + _kind(new):
                ops.append(op("convert", f"{to} {k}", args[k : k + 1], old, new))
                args[k] = ops[-1].result
        if name in ("load", "store") and used:
            args = args[:1]
            signed = filter(self._may_be_negative, self._indices(used[0]))
            ops += [op("wrap", f"{to} {v.name}", [v.name]) for v in signed]
        kinds = wanted if name == "compare" else [kind]
        return [*ops, op("copy" if name == "convert" else name, to, args, *kinds)]

    def _named(self, expr: Any, kind: Any) -> tuple[str, list]:
        """The name of an expression's operation, and its operands."""
        if expr.op in ("binop", "inplace_binop"):
            fn = expr.immutable_fn if expr.op == "inplace_binop" else expr.fn
            is_square = fn is operator.pow and "int" in _kind(self._type(expr.rhs))
            return "mul" if is_square else _common(fn.__name__), [expr.lhs, expr.rhs]
        if expr.op == "call":
            called = self._type(expr.func)
            name = _common(str(called).rpartition(".")[2])
            if "cuda.atomic" in str(called):
                return "atomic", expr.args[1:2]
            if name == "range" and len(expr.args) == 3:  # it divides to find its length
                return "div", expr.args
            if name == "float" or isinstance(called, types.NumberClass):
                return "convert", expr.args
            if not called or self._typed.callee(expr):
                return "call", expr.args
            return name if _kind(kind) or name in _OPAQUE else "part", expr.args
        is_element = "getitem" in expr.op and _kind(kind)
        if is_element and isinstance(self._type(expr.value), types.Array):
            return "load", [v for v in expr.list_vars() if v is not expr.value]
        return {"phi": "phi", "iternext": "next"}.get(expr.op, "part"), expr.list_vars()

    def _indices(self, index: Any) -> list:
        made = guard(get_definition, self._typed.ir, index)
        return made.items if getattr(made, "op", "") == "build_tuple" else [index]

    def _may_be_negative(self, index: Any) -> bool:
        """Numba then adds the length. Not if it is unsigned, or counts `range(n)`."""
        if _kind(self._type(index)).startswith("u"):
            return False
        made = guard(get_definition, self._typed.ir, index)
        if getattr(made, "op", "") in ("pair_first", "iternext", "getiter"):
            return self._may_be_negative(made.value)
        if getattr(made, "op", "") == "call" and str(self._type(made.func)) == "range":
            return len(made.args) > 1
        is_member = getattr(made, "op", "") == "getattr"
        return not (is_member and "Idx" in str(self._type(made.value)))


def _kind(kind: Any) -> str:
    """A Numba type's name, or "" if it is not a number."""
    is_number = isinstance(kind, types.Integer | types.Float)
    return str(types.unliteral(kind)) if is_number else ""


def _widest(kinds: list[str]) -> str:
    """The type in the table of prices that an operation on these types has."""
    text = " ".join(kinds)
    return ("float" if "float" in text else "int") + ("64" if "64" in text else "32")
