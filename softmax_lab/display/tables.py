"""Tables and Markdown for a terminal and for a notebook, and the numbers in them."""

import html
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Table:
    """Cells of text. The first `words` columns are set left, and the rest right."""

    head: Sequence[str]
    body: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    words: int = 2**31

    def __repr__(self) -> str:
        lines = [self.head, *self.body] if self.head else []
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

        def row(cells: Sequence[str]) -> str:
            left = map(str.ljust, cells[: self.words], widths)
            right = map(str.rjust, cells[self.words :], widths[self.words :])
            return "  ".join([*left, *right]).rstrip()

        return "\n".join([*map(row, lines), *self.notes])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            inner = "".join(
                f'<{tag} style="text-align:{"left" if i < self.words else "right"}">'
                f"{html.escape(cell)}</{tag}>"
                for i, cell in enumerate(cells)
            )
            return f"<tr>{inner}</tr>"

        rows = row("th", self.head) + "".join(row("td", cells) for cells in self.body)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return (f"<table>{rows}</table>" if self.head else "") + notes


class Markdown(str):
    """The course's own text, never a learner's. A notebook renders `rich`, or it."""

    rich = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return self.rich or str(self)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{number(seconds / size)} {unit}"
    return f"{number(seconds * 1e6)} us"


def number(value: float) -> str:
    """Three digits or so, without an exponent unless it is huge."""
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}"
