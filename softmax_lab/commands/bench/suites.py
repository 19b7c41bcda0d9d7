"""The benchmark's suites: what each one measures, how, and how it is shown."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from softmax_lab.commands.bench import report, timing
from softmax_lab.commands.bench.peers import PEERS, Peer
from softmax_lab.commands.bench.timing import Group
from softmax_lab.core import DeviceInfo, ceil_div
from softmax_lab.core.softmax import BACKWARD, CROSS_ENTROPY
from softmax_lab.designs import registry
from softmax_lab.designs.registry import Kernel
from softmax_lab.measure.results import Timing
from softmax_lab.measure.speed import LENGTHS
from softmax_lab.measure.workloads import Workload, over_lengths

GPU_SHAPES = (
    Workload((8388608, 10)),  # ten classes
    Workload((1048576, 128)),  # attention
    Workload((524288, 197)),  # a vision transformer's attention
    Workload((131072, 1000)),  # ImageNet
    Workload((32768, 4096)),  # long attention
    Workload((4096, 32000)),  # the vocabularies of Llama 2, GPT-2, Llama 3 and Gemma
    Workload((4096, 50257)),
    Workload((1024, 128256)),
    Workload((512, 262144)),
    Workload((8, 16777216)),  # few huge rows
    Workload((32, 21, 262144)),  # segmentation
    Workload((2048, 1000, 49)),  # class maps
    Workload((8192, 16384), axis=0),  # columns
)
TRAINING_SHAPES = [GPU_SHAPES[k] for k in (0, 2, 3, 5, 6, 7, 8, 10)]
CLIFFS = (
    Workload((4096, 50257), within=(4096, 50304)),  # a padded vocabulary
    Workload((4096, 50256), within=(4096, 50257)),  # all classes but the last
    Workload((8, 511, 50257), 2, within=(8, 512, 50257)),  # all tokens but the last
    Workload((4096, 32000), within=(4096, 40001), start=1003),  # windows of longer rows
    Workload((131072, 1000), within=(131072, 1027), start=5),
    Workload((4096, 511, 65), 2, within=(4096, 512, 65)),  # a character-level model
    *map(Workload, [(400, 5, 257**2), (24, 101, 225**2), (12, 150, 257**2)]),
    *map(Workload, [(16, 200, 193**2), (128, 1000, 1001), (262144, 101, 5)]),
    Workload((30000, 4001), axis=0),  # in float32, an H100 must read these twice
    Workload((70001, 2001), axis=0),  # and these in any type
    Workload((8, 16777213)),
)
_ON_HOST = (4096, 1024), (128, 50257), (262144, 10), (64, 1000, 49), (1, 4000000)
CPU_SHAPES = tuple(map(Workload, _ON_HOST))
_NARROW = (65536, 64), (20000, 200), (1, 10**6, 3), (8, 10**5, 5), (1, 500000, 7)
CPU_CLIFFS = tuple(map(Workload, (*_NARROW, (8192, 100, 5), (32, 2, 65536))))
SMALL_CALLS = {
    Workload((1, 128256)): "call",
    Workload((64, 50257)): "call",
    Workload((12, 1100)): "repeated call",
    Workload((12, 2200)): "new-shape call",  # the length at which the growing row ends
}
FIRST_CALLS = (Workload((1024, 1000)), Workload((64, 50257)), Workload((16, 1000, 49)))


class Suite(NamedTuple):
    name: str
    about: str
    groups: Sequence[Group]
    time: Callable[[Group], Iterator[Timing]] = timing.kernels_and_peers
    view: report.View = report.GRID
    needs_gpu: bool = False
    usual_on_cpu: bool = False  # it is run by default on a machine without a GPU


def sweep_lengths() -> list[int]:
    """Where a cliff would hide: tiny lengths, odd ones, and just past round ones."""
    lengths = set(range(2, 34))
    for k in range(5, 18):
        lengths |= {2**k, 2**k + 1, 3 * 2 ** (k - 1), 3 * 2 ** (k - 1) + 1}
        lengths |= {5 * 2 ** (k - 2) + 2, 2 ** (k + 1) - 1}
    lengths |= {int(n) | 1 for n in np.geomspace(35, 250_000, 92)}
    return sorted(lengths | {2**18})


def _sweep(device: DeviceInfo) -> list[Workload]:
    sizes = product((("float32", 2**26), ("bfloat16", 2**27)), sweep_lengths())
    return [Workload((ceil_div(size, n), n), dtype=dtype) for (dtype, size), n in sizes]


def _lesson_lengths(device: DeviceInfo) -> Sequence[Workload]:
    on_gpu = [2**k for k in range(3, 17)]
    return over_lengths(on_gpu if device.kind == "gpu" else LENGTHS)(device)


def _middle_axes(device: DeviceInfo) -> list[Workload]:
    size = 2**25 if device.kind == "gpu" else 2**19
    inner = ((1000, 49), (1000, 48), (21, 16384), (1024, 512))
    return [Workload((size // (n * inside), n, inside)) for n, inside in inner]


def _typed(workloads: Sequence[Workload], *types: str, **more: Any) -> list:
    """The workloads in each type, by default in float32 and bfloat16."""
    pairs = product(types or ("float32", "bfloat16"), workloads)
    return [dataclasses.replace(each, dtype=dtype, **more) for dtype, each in pairs]


def _kernels(*patterns: str, **settings: Any) -> list[Kernel]:
    """The catalog's kernels that match. A `*` stands for each of the GPU's APIs."""
    on_gpu = [k for k in registry.catalog() if k.design.traits.memory != "host"]
    found = [k for k in on_gpu if f"*/{k.design.step}" in patterns]
    found += [registry.kernel(name) for name in patterns if "*" not in name]
    return [kernel.changed(**settings) for kernel in found]


def _training(*names: str) -> list[Kernel]:
    return [registry.resolve(k, op) for op in (BACKWARD, CROSS_ENTROPY) for k in names]


def _peers(names: str, api: str = "cupy") -> list[Peer]:
    return [peer for peer in PEERS if peer.api == api and peer.name in names.split()]


def _each(name: str, kernels: Sequence[Kernel]) -> list[Kernel]:
    return [k.changed(**{name: v}) for k in kernels for v in k.design.settings[name]]


_STEPS = ("*/naive", "*/shared", "*/vector", "*/online")
_CUDA, _PORTABLE = _kernels("cupy/tuned"), _kernels("opencl/tuned", "vulkan/tuned")
_RUNGS = _kernels(*_STEPS, "*/registers") + _CUDA
_STAGED, _STRIDED = _kernels("opencl/staged"), _kernels("opencl/strided")
_BOTH, _FORM_LENGTHS = _STAGED + _STRIDED, (16, 128, 1024, 8192)
_ON_CPU = _peers("torch onnxruntime scipy", "cpu")
_TORCH, _COMPARED = _peers("torch"), _typed(GPU_SHAPES)
_OTHERS = _typed(GPU_SHAPES, "float16") + _typed(GPU_SHAPES, log=True)
_LOSSES = _typed(TRAINING_SHAPES, operation=CROSS_ENTROPY)
_TRAINING = _typed(TRAINING_SHAPES, operation=BACKWARD) + _LOSSES

_SUITES = (
    Suite("lengths", "the lesson kernels over row lengths",
          [Group(_kernels(*_STEPS) + _CUDA + _PORTABLE, _lesson_lengths),
           Group(_kernels("*/registers"), over_lengths([2**k for k in range(3, 15)])),
           Group(_kernels("vulkan/workgroup"), over_lengths((16, 32, 64)))],
          usual_on_cpu=True),
    Suite("climb", "each rung of the course and torch.softmax, on rows of 4,096",
          [Group(_RUNGS, over_lengths([4096]), _TORCH)],
          needs_gpu=True),
    Suite("blocks", "the lesson kernels over block sizes",
          [Group([k for b in range(5, 11) for k in _kernels(*_STEPS, block=2**b)],
                 over_lengths([1024]))]),
    Suite("sawtooth", "the vector kernels at every length around 1,024",
          [Group(_kernels("*/vector", "cupy/shared", "opencl/shared"),
                 over_lengths(range(1012, 1045)))]),
    Suite("forms", "staged against strided, in each form and type",
          [Group(_BOTH + _each("form", _BOTH), over_lengths(_FORM_LENGTHS)),
           Group(_BOTH, over_lengths(_FORM_LENGTHS, "float16"))]),
    Suite("widths", "staged at each vector width",
          [Group(_each("width", _STAGED), over_lengths([1024]))]),
    Suite("axes", "strided along a middle axis",
          [Group(_STRIDED + _each("form", _STRIDED) + _each("width", _STRIDED),
                 _middle_axes)]),
    Suite("shapes", "the tuned GPU kernels and their peers on 13 shapes",
          [Group(_CUDA, lambda _: _COMPARED + _OTHERS),
           Group(_PORTABLE, lambda _: GPU_SHAPES),
           Group([], lambda _: _COMPARED,
                 _peers("torch torch.compile jax triton cudnn cupyx"))],
          view=report.AGAINST_PEERS, needs_gpu=True),
    Suite("cliffs", "cupy/tuned on views, odd strides and rows that are read twice",
          [Group(_CUDA, lambda _: _typed(CLIFFS))],
          view=report.BY_SHAPE, needs_gpu=True),
    Suite("gradients", "the lesson kernels' backward pass and loss over row lengths",
          [Group(_training("numba/shared", "cupy/shared", "cupy/tuned"),
                 over_lengths(LENGTHS))], needs_gpu=True),
    Suite("training", "the backward pass, and the loss with its gradient, on 8 shapes",
          [Group(_training("cupy/tuned"), lambda _: _typed(TRAINING_SHAPES)),
           Group([], lambda _: _TRAINING, _peers("torch torch.compile liger quack"))],
          view=report.BY_SHAPE, needs_gpu=True),
    Suite("autograd", "the mean loss and its backward pass, through PyTorch",
          [Group(_CUDA, lambda _: _LOSSES, _peers("torch torch.compile"))],
          timing.through_autograd, report.STEPS, needs_gpu=True),
    Suite("sweep", "cupy/tuned at about 200 row lengths", [Group(_CUDA, _sweep)],
          view=report.SLOWEST, needs_gpu=True),
    Suite("calls", "whole small calls of cupy/tuned and torch.softmax",
          [Group(_CUDA, lambda _: [*SMALL_CALLS], _TORCH)],
          partial(timing.whole_calls, SMALL_CALLS), report.CALLS),
    Suite("cpu", "the cpu kernels and their peers on 5 shapes",
          [Group(_kernels("cpu/tuned", "cpu/portable"), lambda _: CPU_SHAPES, _ON_CPU)],
          view=report.TIMES, usual_on_cpu=True),
    Suite("cpu-cliffs", "cpu/tuned and its peers on short rows and few columns",
          [Group(_kernels("cpu/tuned"), lambda _: CPU_CLIFFS, _ON_CPU)],
          view=report.TIMES),
    Suite("transfers", "upload, kernel and download",
          [Group(_kernels("*/shared"), over_lengths([1024]))],
          partial(timing.kernels_and_peers, transfers=True), report.LISTED,
          usual_on_cpu=True),
    Suite("first-call", "a tuned kernel's first call, with nothing cached",
          [Group(_CUDA + _PORTABLE, lambda _: FIRST_CALLS)],
          timing.first_calls, report.LISTED),
)  # fmt: skip
SUITES = {suite.name: suite for suite in _SUITES}
