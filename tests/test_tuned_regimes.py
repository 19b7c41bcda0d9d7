"""Each regime of the tuned kernels, forced by planning for another device's limits."""

import math

import numpy as np
import pytest
from cards import COMMON_CASES, CUDA_CASES, planning_for
from support import check, device_kind, normal, ready, special_rows

import softmax_lab as sl
from softmax_lab.backends import nvrtc
from softmax_lab.core.plans import Problem
from softmax_lab.core.softmax import SOFTMAX


def check_shape(kernel, shape, type, **options):
    outside, n, inside = shape
    check(kernel, normal(shape, type), 1, **options)
    # Each hazard, in an array that takes the same regime.
    count = outside * inside
    rows = special_rows(n, type)
    rows = rows[np.arange(max(count, 24) // count * count) % 24]
    rows = rows[:: max(rows.size // 2_000_000, 1)] if inside == 1 else rows
    x = np.ascontiguousarray(rows.reshape(-1, inside, n).swapaxes(1, 2))
    check(kernel, x, 1, masked_rows="uniform", **options)


@pytest.mark.parametrize("api", ["opencl", "vulkan"])
@pytest.mark.parametrize(("shape", "regime"), COMMON_CASES)
def test_common_regimes(api, shape, regime):
    plain = ready(f"{api}/tuned")
    on_gpu = device_kind(plain) == "gpu"
    limits = {} if on_gpu else {"max_block": 256}  # quicker for a CPU to compile
    kernel = planning_for(plain, kind="gpu", units=2, **limits)
    problem = Problem.dense(SOFTMAX.variant(), *shape)
    assert kernel.plan(problem, kernel.open().info).regime == regime
    check_shape(kernel, shape, "float32")
    if on_gpu:
        check_shape(kernel, shape, "float32", log=True)
        check_shape(kernel, shape, "float16", beta=-0.5)
        check_shape(kernel, shape, "bfloat16", log=True)


@pytest.mark.gpu
@pytest.mark.parametrize("clusters", [True, False])
@pytest.mark.parametrize("shape", [case[0] for case in CUDA_CASES], ids=str)
def test_cuda_regimes(shape, clusters):
    kernel = ready("cupy/tuned")
    if not clusters:
        kernel = planning_for(
            kernel, units=min(shape[0] + 1, 24), max_cluster=1, max_shared=64 * 1024
        )
    check_shape(kernel, shape, "float32")
    check_shape(kernel, shape, "bfloat16", log=True)
    check_shape(kernel, shape, "float16", beta=-0.5, dtype=np.float32)
    check_shape(kernel, shape, "float64", log=clusters)


@pytest.mark.gpu
@pytest.mark.parametrize("start", [0, 3])
@pytest.mark.parametrize("shape", [c[0] for c in CUDA_CASES if c[0][2] > 1], ids=str)
def test_in_place_gives_the_same_bits_and_leaves_the_neighbours_alone(shape, start):
    ready("cupy/tuned")
    cupy, size = pytest.importorskip("cupy"), math.prod(shape)
    labels = cupy.arange(shape[0] * shape[2]).reshape(shape[::2]) % shape[1]
    dy = cupy.asarray(normal(shape, "float16", 2))
    for call in (
        lambda x, out: sl.softmax(x, 1, out=out),
        lambda x, out: sl.softmax_backward(dy, x, 1, out=out),
        lambda x, out: sl.cross_entropy(x, labels, 1, grad=out),
    ):
        memory = cupy.asarray(normal(size + 40, "float16"))
        expected = memory.copy()
        x, apart = (a[start : start + size].reshape(shape) for a in (memory, expected))
        assert (call(x, apart) == call(x, x)).all() and (memory == expected).all()


@pytest.mark.gpu
@pytest.mark.parametrize("type", ["float16", "bfloat16"])
def test_the_conversions_for_cards_before_ampere(monkeypatch, type):
    def as_ptx(source, defines, _):
        return nvrtc.build(source, defines, 75).ptx.encode()

    kernel = ready("cupy/tuned")
    monkeypatch.setattr(nvrtc, "cubin", as_ptx)
    monkeypatch.setattr(kernel.open(), "_functions", {})
    for log in (False, True):
        check(kernel, special_rows(197, type), log=log)
