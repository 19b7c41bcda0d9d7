"""Drawing one device's rows on one pair of axes: as lines, as bars or as dots."""

import itertools
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colors, patheffects, ticker

from softmax_lab.backends import APIS
from softmax_lab.designs import registry
from softmax_lab.display import palette
from softmax_lab.display.palette import GREY
from softmax_lab.display.tables import number
from softmax_lab.measure.results import Row, grouped

Value = Callable[[Any], float]
Name = Callable[[Any], str]
_BESIDE_BAR: Any = {"textcoords": "offset points", "va": "center", "size": 8}
_BESIDE_BAR |= {"in_layout": False, "bbox": {"color": "white", "pad": 0.5}}
_UNBROKEN = {"dash_offset": 0, "dash_list": None}
_FILLS = ("full", "none", "left", "bottom", "right", "top")
_spares: dict[str, int] = {}  # other kernels get their looks in turn, and keep them


def look(kernel: str) -> dict[str, Any]:
    """Matplotlib's arguments for a kernel: colour and marker by step, dashes by API."""
    design, api = registry.find(kernel), APIS.get(kernel.partition("/")[0])
    colours, markers = palette.SPARE_COLOURS, palette.SPARE_MARKERS
    k = 0 if design and design.look else _spares.setdefault(kernel, len(_spares))
    spare = colours[k % len(colours)], markers[k % len(markers)]
    colour, marker = (design and design.look) or spare
    return {"color": colour, "marker": marker, "linestyle": api.dashes if api else "-"}


def heading(axes: Any, rows: Sequence[Row], detail: str = "") -> None:
    """Names the device, and says so if the rows are not this machine's own."""
    row = min(rows, key=lambda row: row.estimated)
    kind = {"gpu": "GPU", "cpu": "CPU", "simulator": "no hardware"}[row.device.kind]
    origin = f"RECORDED {date}" if (date := row.recorded) else "measured here"
    if any(each.estimated for each in rows):
        origin = f"{origin} and ESTIMATED" if date else "ESTIMATED, not measured"
    name = textwrap.shorten(row.device.name, 44, placeholder="...")
    facts = ", ".join(filter(None, (kind, origin, detail)))
    if len(facts) > 44:  # beside long labels it would run off a half-width panel
        facts = f"{kind}, {origin}\n{detail}"
    axes.set_title(f"{name}\n{facts}")


def lines(axes: Any, rows: Sequence[Any], x: Value, y: Value, name: Name) -> None:
    """A line for each name. Call `label_ends` once the scales are settled."""
    earlier: list[str] = []
    for label, series in grouped(rows, name).items():
        series = sorted(series, key=x)
        kernel = series[0].name
        style = _variant(kernel, earlier.count(kernel))
        style |= {"label": _marked(label, series), "markevery": 1 + len(series) // 48}
        style["alpha"] = 0.55 if any(row.stale for row in series) else 1
        if series[0].estimated:  # hollow markers, in a pale band
            band = patheffects.Stroke(linewidth=8, alpha=0.2, dashes=_UNBROKEN)
            style |= {"mfc": "white", "path_effects": (band, patheffects.Normal())}
        axes.plot([*map(x, series)], [*map(y, series)], **style)
        earlier.append(kernel)
    places = sorted({x(row) for row in rows})
    if places[-1] >= 8 * places[0]:
        axes.set_xscale("log", base=2)
    if len(places) <= 6 and min(np.diff(np.log2(places)), default=1) > 0.9:
        axes.set_xticks(places)
    elif axes.get_xscale() == "log":
        axes.xaxis.set_major_locator(ticker.LogLocator(2, numticks=6))
    else:
        ticks = ticker.MaxNLocator(5, integer=True, steps=[1, 2, 4, 8])
        axes.xaxis.set_major_locator(ticks)
    axes.xaxis.set(major_formatter="{x:.0f}", minor_locator=ticker.NullLocator())
    axes.tick_params(axis="x", labelsize="small")  # long names leave a narrow panel
    axes.grid(axis="y")


def _variant(kernel: str, turn: int) -> dict[str, Any]:
    """A kernel's look. Its further settings and types get another fill and shade."""
    style = look(kernel)
    towards, by = ((0, 0.0), (0.6, 0.6), (0, 0.4), (1, 0.15), (0, 0.7))[turn % 5]
    shade = np.array(colors.to_rgb(style["color"])) * (1 - by) + towards * by
    return style | {"color": tuple(shade), "fillstyle": _FILLS[turn % 6]}


def above_scale(axes: Any, places: list[int], label: str) -> None:
    """Crosses in a band of their own, which widens the panel by one line."""
    (low, high), scale = axes.get_ylim(), axes.yaxis.get_transform()
    band, top = scale.inverted().transform(scale.transform([high]) * [1.07, 1.14])
    axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
    axes.axhspan(high, top, color=palette.WRONG, alpha=0.12, lw=0)
    axes.plot(places, [band] * len(places), "x", color=palette.WRONG, label=label)
    axes.set_ylim(low, top)


def label_ends(axes: Any) -> None:
    """Writes each line's name beside its end, moved just enough to keep names apart."""
    axes.get_ylim()  # settles the automatic limits
    to_axes = axes.transData + axes.transAxes.inverted()
    drawn = {k: k.get_xydata()[np.isfinite(k.get_ydata())] for k in axes.lines}
    named = [k for k in drawn if len(drawn[k]) and not k.get_label().startswith("_")]
    ends = {line: tuple(to_axes.transform(drawn[line][-1])) for line in named}
    gap, lowest = min(0.062, 1 / max(len(named), 1)), 0.02
    for rank, line in enumerate(sorted(named, key=lambda line: ends[line][1]), 1):
        colour, height = line.get_color(), max(ends[line][1], lowest)
        lowest, highest = height + gap, 1 - gap * (len(named) - rank)
        arrow = {"arrowstyle": "-", "color": colour, "lw": 0.4, "relpos": (0, 0.5)}
        style = {"va": "center", "size": 8, "color": colour, "arrowprops": arrow}
        places = ends[line], (1.04, min(height, highest))
        axes.annotate(line.get_label(), *places, xycoords="axes fraction", **style)


def log_scale(axes: Any) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    steps = (1.0,) if high > 300 * low else (1.0, 2.0, 5.0)
    axes.yaxis.set_major_locator(ticker.LogLocator(10, steps))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))
    axes.yaxis.set_minor_locator(ticker.NullLocator())


def bars(axes: Any, rows: Sequence[Any], value: Value, name: Name, words: Name) -> None:
    """A bar for each row, with `words` at its end."""
    lengths = [value(row) for row in rows]
    longest = max((v for v in lengths if math.isfinite(v)), default=0) or 1
    for place, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        colour = "#b4b4b4" if row.peer else look(row.name)["color"]
        length = min(length, longest) if math.isfinite(length) else 0
        hatch = "///" if row.stale else None
        style = {"color": colour, "hatch": hatch, "edgecolor": "white"}
        if row.estimated:
            style = {"color": "white", "hatch": "....", "edgecolor": colour}
        axes.barh(place, length, 0.68, **style)
        axes.annotate(words(row), (length, place), (4, 0), **_BESIDE_BAR)
    axes.set_yticks(range(len(rows)), [_marked(name(row), [row]) for row in rows])
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlim(0, 1.45 * longest)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4))


def dots(axes: Any, rows: Sequence[Any], value: Value, name: Name) -> None:
    """A line of dots for each shape. So many dots leave no room for direct labels."""
    places = list(grouped(rows, lambda row: row.workload.place))
    peer_markers = itertools.cycle("osD^v<>Pph")
    steps: list[str] = []
    for label, series in grouped(rows, name).items():
        if series[0].peer:
            style: dict[str, Any] = {"color": GREY, "marker": next(peer_markers)}
            style |= {"fillstyle": "none", "markersize": 5, "zorder": 2}
        else:  # without lines there are no dashes to tell one step's APIs apart
            steps.append(series[0].name.partition("/")[2])
            style = _variant(series[0].name, steps.count(steps[-1]) - 1)
            style |= {"markersize": 10 if style["marker"] == "*" else 7, "zorder": 3}
        heights = [places.index(row.workload.place) for row in series]
        style |= {"linestyle": "", "label": _marked(label, series)}
        axes.plot([*map(value, series)], heights, **style)
    axes.set_yticks(range(len(places)), places)
    axes.set_ylim(len(places) - 0.4, -0.6)
    axes.set_xlim(0, 1.05 * max(map(value, rows)))
    axes.grid(axis="y")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, handletextpad=0.2)


def _marked(label: str, rows: Sequence[Row]) -> str:
    return label + " (stale)" * any(row.stale for row in rows)
