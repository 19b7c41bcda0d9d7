"""The tuned GPU kernels: one in CUDA C++, and one common to OpenCL and Vulkan."""

from typing import Any

from softmax_lab.core import SOFTMAX, TYPES
from softmax_lab.core.softmax import OPERATIONS
from softmax_lab.designs import Design
from softmax_lab.designs.tuned import common, cuda
from softmax_lab.display.palette import BLACK, Look

_CUDA_FILES = (
    "task.cuh packs.cuh stats.cuh finish.cuh tiny.cu slice.cuh warp.cu block.cu "
    "cluster.cuh cluster.cu overflow.cu combine.cuh split.cu "
    "strip.cuh column.cu tile.cuh tile.cu tile_split.cu sheet.cuh panel.cuh panel.cu"
)
_COMMON_FILES = "stats tiny slice team overflow combine split strip tile tile_split"
_CUDA = [f"cupy/tuned/{name}" for name in _CUDA_FILES.split()]
_COMMON = [f"common/{name}.h" for name in _COMMON_FILES.split()]


def _declare(api: str, files: list[str], plan: Any, **claims: Any) -> Design:
    summary = "one read and one write, in a regime chosen for the shape"
    claims = {"types": tuple(TYPES), "tight_bound": True, "layout": "dense", **claims}
    claims["options"] = claims.get("operation", SOFTMAX).options._fields
    return Design(f"{api}/tuned", summary, (*files,), plan, Look(BLACK, "*"), **claims)


DESIGNS = (
    *(_declare("cupy", _CUDA, cuda.plan, layout="any", longest_row=2**40, in_place=True,
               operation=each) for each in OPERATIONS),
    _declare("opencl", [common.API_FILES["opencl"], *_COMMON], common.plan),
    _declare("vulkan", [common.API_FILES["vulkan"], *_COMMON], common.plan,
             types=("float16", "bfloat16", "float32")),
)  # fmt: skip
