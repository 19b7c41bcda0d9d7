"""`opencl/tuned` and `vulkan/tuned`: when each regime is taken, and its launch."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from softmax_lab.backends.apis import APIS, grid
from softmax_lab.core import DeviceInfo, Launch, Plan, Problem, Source, sources
from softmax_lab.core.types import ceil_div, power_of_two, round_down

API_FILES = {"opencl": "opencl/tuned/api.cl", "vulkan": "vulkan/tuned/api.comp"}
PACKS = 8  # of four elements: 32 registers, half of what a full group leaves a thread
MOST_ROUNDS = 32  # a running sum drifts with each time that it is rescaled

Take = Callable[..., Plan]  # `_plan`, for one problem and device


def plan(p: Problem, device: DeviceInfo) -> Plan:
    real_size = 8 if p.variant.in_type == "float64" else 4
    limit = min(device.max_block, device.max_shared // real_size)
    # A CPU gains nothing from larger groups, and takes long to compile for them.
    limit = min(limit, 1024 if device.kind == "gpu" and real_size == 4 else 256)
    choose = _columns if p.inside > 1 else _rows
    return choose(p, device, round_down(limit), functools.partial(_plan, p, device))


def _rows(p: Problem, device: DeviceInfo, largest: int, take: Take) -> Plan:
    n, packs, on_gpu = p.n, p.n // 4, device.kind == "gpu"
    if n < 32 and n % 4 and on_gpu and largest >= 128 and device.max_shared >= 2**15:
        slots = 2048 if n <= 16 else 4096
        rows = slots // n // 4 * 4
        rows -= rows % 128 if rows > 128 else 0
        why = f"rows of {n} are too short for vector loads of their own"
        named = {"HELD": 4 * ceil_div(n, 4), "SLOTS": slots, "count": rows}
        return take("tiny", why, ceil_div(p.rows, rows), 128, **named)

    # An SM holds only one group of 1,024, and idles at each of its barriers. Such a
    # group does better if it has some of its row left to stream.
    fills_device = p.rows >= (device.units or 128)  # Vulkan does not say
    team = min(largest, 512)
    if packs <= PACKS * team:
        if on_gpu:
            size = min(power_of_two(max(ceil_div(packs, 4), min(packs, 8))), team)
            held = next(k for k in (1, 2, 3, 4, 6, 8) if k * size >= packs)
        else:  # few shapes, because each takes a CPU's driver a second to compile
            size = next(s for s in (1, 16, 256) if s * PACKS >= packs)
            size, held = min(size, team), PACKS
        why = f"a row of {n:,} fits the registers of {size} threads"
        group = min(max(size, 128), team)
        groups = ceil_div(p.rows, group // size)
        return take("team", why, groups, group, TEAM=size, PACKS=held)

    held, burst = (4, 4) if packs <= PACKS * largest else (PACKS, 3)
    rounds = ceil_div(packs - held * largest, burst * largest)
    if fills_device and rounds <= MOST_ROUNDS:
        share = held * largest / packs
        why = f"a group holds {share:.0%} of a row of {n:,}, and reads the rest twice"
        named = {"TEAM": largest, "PACKS": held, "BURST": burst, "count": rounds}
        return take("overflow", why, p.rows, largest, **named)
    group = min(largest, 256)
    count = ceil_div(packs, PACKS * group)
    why = f"rows of {n:,} are too long, or too few, for one group each"
    named = {"TEAM": group, "PACKS": PACKS, "count": count}
    return take("split", why, p.rows * count, group, **named)


def _columns(p: Problem, device: DeviceInfo, largest: int, take: Take) -> Plan:
    n, held = p.n, 32
    lines, narrowest = ceil_div(n, held), min(p.inside, 16)
    if n <= held:
        group = columns = min(largest, 128)
        held = 4 * ceil_div(n, 4) if device.kind == "gpu" else held
        why = f"a thread can hold a whole column of {n}"
    elif lines * narrowest <= largest:
        group = min(max(power_of_two(lines * 32), 128), largest)
        columns = max(round_down(group // lines), narrowest)
        why = f"a group can hold {columns} whole columns of {n:,}"
    else:
        group = min(largest, 256)
        columns = min(p.inside, 32, max(group // 2, 1))
        # It takes as many rounds as still leave a thousand groups to fill the device.
        rounds = min(max(p.size // (1024 * group * 16), 8), MOST_ROUNDS)
        count = ceil_div(n, group // columns * 16 * rounds)
        why = f"columns of {n:,} are too long for a group to hold enough of them"
        named = {"HELD": 16, "SOLO": 0, "count": count, "columns": columns}
        groups = ceil_div(p.rows, columns) * count
        return take("tile_split", why, groups, group, **named)
    named = {"HELD": held, "SOLO": int(columns == group), "columns": columns}
    return take("tile", why, ceil_div(p.rows, columns), group, **named)


def _plan(
    p: Problem, device: DeviceInfo, regime: str, why: str, *size: int, **named: int
) -> Plan:
    """`size` is groups and threads. `named` has definitions, `count` and `columns`."""
    count, columns = named.pop("count", 1), named.pop("columns", 1)
    integer, beta = APIS[device.api].integer, p.options.beta
    modes = {"LOG": int(p.options.log), "SIGN": (beta > 0) - (beta < 0)}
    # The kernels scale half of a difference, in the type of their arithmetic.
    scale, real = 2 * (abs(beta) or 1), p.variant.real
    reals = np.array([scale, scale * math.log2(math.e), p.options.fill(p.n)], real)
    types = {"IN": p.variant.in_type.upper(), "OUT": p.variant.out_type.upper()}

    def launch(file: str, groups: int, group: int, columns: int, **own: int) -> Launch:
        defines: Any = types | modes | dict(GROUP=group, SLOTS=group, PHASE=0) | own
        args: Any = ["x", "y", "parts"] if defines["PHASE"] else ["x", "y"]
        args += [*np.array(p.shape, integer), *np.array([count, columns], np.int32)]
        args += [*reals]
        source, size = _source(device.api, file), grid(groups, device)
        return Launch(source, "softmax", size, (group,), (*args,), (*defines.items(),))

    shape = size[0], size[1], columns
    if regime not in ("split", "tile_split"):
        name = "column" if named.get("SOLO") else regime
        return Plan((launch(regime, *shape, **named),), name, why)
    # These summarise each row's `count` parts, combine them, and finish each part.
    first, last = (launch(regime, *shape, **named, PHASE=k) for k in (1, 3))
    mergers = min(32 if count <= 256 else 256, size[1])
    middle = launch("combine", p.rows, mergers, 1, PHASE=2)
    scratch = {"parts": (3 * p.rows * count, reals.dtype.name)}
    return Plan((first, middle, last), regime.replace("_", " "), why, scratch)


@functools.cache
def _source(api: str, regime: str) -> Source:
    parts = sources.read(API_FILES[api]), sources.read(f"common/{regime}.h")
    return Source(f"{api}/tuned ({regime}.h)", "".join(part.text for part in parts))
