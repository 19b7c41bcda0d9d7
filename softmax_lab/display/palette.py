"""The colours of every figure. Markers and dashes alone tell kernels apart in print."""

from typing import NamedTuple

INK, GREY, PALE, WRONG = "#1a1a1a", "#6b6b6b", "#d9d9d9", "#b34700"
# Most of these are Okabe and Ito's, which colour-blind readers can tell apart.
RED, BLUE, GREEN, PINK, ORANGE = "#d55e00", "#0072b2", "#009e73", "#b85c93", "#c28400"
SKY, BROWN, VIOLET, BLACK = "#3d9bd1", "#8c6d31", "#7a5fb0", "#111111"
TEAL = "#17535c"
SOLID, DASHED, DOTTED, DASH_DOT = "-", (0, (5, 2)), (0, (1, 1.3)), (0, (5, 1.5, 1, 1.5))


class Look(NamedTuple):
    colour: str
    marker: str


# For kernels that are not in the catalog. No kernel of the catalog has one of these.
SPARE_COLOURS = ("#7b3294", "#a50f15", "#e0218a", "#1f3fd0", "#5a5a00", "#01665e")
SPARE_MARKERS = "Xd<H>"
