"""The lesson kernels. In every API each takes flat arrays, and then `rows` and `n`."""

import functools
from typing import Any

import numpy as np

from softmax_lab.backends.apis import APIS, grid
from softmax_lab.core import DeviceInfo, Launch, Plan, Problem, Unavailable, sources
from softmax_lab.core.softmax import BACKWARD, CROSS_ENTROPY, MASKED_ROWS
from softmax_lab.core.types import ceil_div, power_of_two
from softmax_lab.designs import Design
from softmax_lab.display.palette import BLUE, BROWN, GREEN, PINK, RED, TEAL, Look

BLOCKS = tuple(2**k for k in range(11))  # the halving tree needs a power of two
ITEMS = 16  # elements that a thread of `registers` holds


def declare(name: str, summary: str, subgroups: bool = False, **more: Any) -> Design:
    """A lesson kernel. Its file has the name of its step, or of a further operation."""
    api, _, step = name.partition("/")
    stem = more["operation"].name if "operation" in more else step
    file = f"{api}/{stem}.{APIS[api].suffix}"
    plan = functools.partial(_plan, file, more.get("thread_per_row", False), subgroups)
    usual: Any = dict(plan=plan, settings={"block": BLOCKS}, integers=("rows", "n"))
    return Design(name, summary, (file,), **usual | more)


def _plan(
    file: str, thread_per_row: bool, subgroups: bool,
    problem: Problem, device: DeviceInfo, block: int | None = None,
) -> Plan:  # fmt: skip
    rows, n, operation = problem.rows, problem.n, problem.variant.operation
    if subgroups and not device.warp:
        cure = f"{device.api}/shared needs none."
        raise Unavailable(f"{device.name} has no subgroup arithmetic. {cure}")
    block = block or min(64 if thread_per_row else _team(n, device), device.max_block)
    # There are three passes over the row, and the trees have loops of their own.
    longest = (device.max_loop - 64) // 3 * (1 if thread_per_row else block)
    if n > longest:
        raise ValueError(
            f"The driver of {device.name} ends a thread's loops after "
            f"{device.max_loop:,} rounds, so this kernel takes rows of up to "
            f"{longest:,} there. Use a kernel with more threads to a row, or cpu/tuned."
        )
    groups = grid(ceil_div(rows, block) if thread_per_row else rows, device)
    args: Any = (*operation.names, np.int32(rows), np.int32(n))
    return Plan((Launch(sources.read(file), operation.name, groups, (block,), args),))


def _team(n: int, device: DeviceInfo) -> int:
    """How many threads share a row, unless the user chooses."""
    # A thread gets about eight elements, or the trees cost more than the row. On very
    # long rows, large blocks mean few rows at once, which then stay in the cache.
    largest = 1024 if n > 8192 else 256
    if device.kind != "gpu":  # a CPU pays for each thread at every barrier
        largest = 64
    return min(max(power_of_two(ceil_div(n, 12)), 32), largest)


def _plan_registers(problem: Problem, device: DeviceInfo, block: int = 0) -> Plan:
    needed = max(power_of_two(ceil_div(problem.n, ITEMS)), 32)
    if block and block < needed:
        limit = f"holds rows of up to {ITEMS * block:,} in registers, not {problem.n:,}"
        raise ValueError(f"A block of {block} {limit}. Use block={needed}.")
    file = f"{device.api}/registers.{APIS[device.api].suffix}"
    return _plan(file, False, True, problem, device, block or needed)


def _plan_workgroup(problem: Problem, device: DeviceInfo) -> Plan:
    masked_rows = np.int32(MASKED_ROWS.index(problem.options.masked_rows))
    args = ("x", "y", np.int32(problem.rows), np.int32(problem.n), masked_rows)
    source = sources.read("vulkan/workgroup.comp")
    return Plan((Launch(source, "softmax", grid(problem.rows, device), (64,), args),))


def _step(step: str, apis: str, summary: str, **more: Any) -> list[Design]:
    return [declare(f"{api}/{step}", summary, **more) for api in apis.split()]


_ALL = "numba cupy opencl vulkan"
_ONLINE: Any = {"look": Look(PINK, "D"), "order": 4, "subgroups": True}
_ONLINE["summary"] = "a running maximum and sum, merged across warps"
DESIGNS = (
    *_step("naive", _ALL, "one thread per row",
           look=Look(RED, "o"), order=0, thread_per_row=True),
    *_step("workgroup", "vulkan", "64 invocations, one element each",
           look=Look(BROWN, "p"), order=1, plan=_plan_workgroup, settings={},
           options=("masked_rows",), longest_row=64,
           integers=("rows", "n", "masked_rows")),
    *_step("shared", _ALL, "one block per row, with a tree in shared memory",
           look=Look(BLUE, "s"), order=2),
    *_step("shared", "numba cupy", "one block per row, with one sum in shared memory",
           look=Look(BLUE, "s"), order=2, operation=BACKWARD),
    *_step("shared", "numba cupy", "one block per row, with a tree of pairs",
           look=Look(BLUE, "s"), order=2, operation=CROSS_ENTROPY),
    *_step("vector", _ALL, "four elements at a time, and the leftovers",
           look=Look(GREEN, "^"), order=3),
    *_step("online", "numba cupy", settings={"block": BLOCKS[5:]}, **_ONLINE),
    *_step("online", "vulkan", **_ONLINE),
    *_step("registers", "numba cupy", "the row in registers: one read and one write",
           look=Look(TEAL, "H"), order=5, plan=_plan_registers,
           settings={"block": BLOCKS[5:]}, longest_row=ITEMS * BLOCKS[-1]),
)  # fmt: skip
