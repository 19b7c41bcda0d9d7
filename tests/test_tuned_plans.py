"""The tuned kernels' launch plans, and their CUDA source, without a GPU."""

import math
import re
import struct
from dataclasses import replace

import pytest
from cards import CUDA_CASES, H100, T4
from hypothesis import given, settings
from hypothesis import strategies as st
from support import missing, ready

import softmax_lab as sl
from softmax_lab.backends import nvrtc
from softmax_lab.core.plans import DeviceInfo, Layout, Problem
from softmax_lab.core.softmax import BACKWARD, CROSS_ENTROPY, LOSS, SOFTMAX
from softmax_lab.core.types import TYPES
from softmax_lab.designs.tuned import cuda

# All that Vulkan promises.
LEAST = DeviceInfo("vulkan", "least", "", "gpu", 0, 128, 65535, 16384, 2**27)
LARGE = replace(LEAST, max_block=1024, max_shared=49152)

shapes = st.tuples(
    *(
        st.integers(1, 70) | st.integers(0, top).map(lambda k: int(1.1**k))
        for top in (100, 170, 100)
    )
)


def plan(name, device, shape, type="float32", **options):
    return sl.kernel(name).plan(
        Problem.dense(SOFTMAX.variant(type, **options), *shape), device
    )


def compiled(launch, arch):
    try:
        return nvrtc.build(launch.source, launch.defines, arch)
    except sl.Unavailable as error:
        missing("nvrtc", str(error))


@pytest.mark.parametrize(("shape", "on_h100", "on_t4"), CUDA_CASES)
def test_each_case_takes_the_regime_that_it_is_there_for(shape, on_h100, on_t4):
    plans = [plan("cupy/tuned", card, shape) for card in (H100, T4)]
    assert [p.regime for p in plans] == [on_h100, on_t4]
    assert all(p.why for p in plans)


VARIANTS = [
    each.variant(type, **options)
    for type in TYPES
    for each, options in [
        (SOFTMAX, {}),
        (BACKWARD, {}),
        (CROSS_ENTROPY, {"label_smoothing": 0.1}),
    ]
]


@settings(max_examples=2000)
@given(shapes, st.sampled_from(VARIANTS), st.sampled_from([H100, T4]))
def test_cuda_plans_fit_the_card_and_cover_the_problem(shape, variant, card):
    if math.prod(shape) > 2**35:
        return
    launches = cuda.plan(Problem.dense(variant, *shape), card).launches
    for each in launches:  # as the back end's table of arguments needs them
        buffers = sum(isinstance(arg, str) for arg in each.args)
        assert all(memoryview(arg).nbytes <= 192 for arg in each.args[buffers:])
    for each in launches[::2]:
        defines, (threads,), (blocks,) = dict(each.defines), each.block, each.groups
        assert threads % 32 == 0 and 0 < threads <= defines.get("THREADS", 256)
        assert each.shared <= card.max_shared - 1024 and 0 < blocks < 2**31
        cluster = defines.get("CLUSTER", 1) * (defines.get("ABREAST") or 1)
        assert cluster <= card.max_cluster
        assert blocks % cluster == 0 or each.entry == "summarise_parts"
        sizes = (defines.get(k, 1) for k in ("WIDTH", "PACKS", "HELD", "ROUNDS"))
        held = math.prod(sizes)
        if "panel" in each.source.name:
            count, across, lines, taller = struct.unpack("4i", each.args[-1])
            tallest, team = lines + bool(taller), defines["TEAM"]
            assert cluster * lines + taller == shape[1]
            assert (held - 1) * team <= lines <= tallest <= held * team <= 1024 * held
            if defines["FORM"] == "LINES":
                assert count % 16 == 0 and count <= defines["COLUMNS"]
                assert 0 <= across * count - shape[2] < count
            else:
                assert blocks * count >= shape[0] * cluster
                assert count * tallest * shape[2] <= defines["ROOM"]
            continue
        if "overflow" in each.source.name:
            held *= 2 + int(each.args[-1])
        loose = 2 * defines["WIDTH"] * defines["RAGGED"] if "RAGGED" in defines else 0
        assert blocks * threads * held >= shape[0] * (shape[1] - loose) * shape[2]


@settings(max_examples=1000)
@given(shapes, st.sampled_from([*VARIANTS, LOSS.variant()]), st.data())
def test_a_view_with_any_strides_gets_a_plan(shape, variant, data):
    dense = Problem.dense(variant, *shape)
    steps = (st.sampled_from([k, k, k + 1, 2 * k, 0, -k]) for k in dense.layouts[0][0])
    view = Layout(data.draw(st.tuples(*steps)), data.draw(st.integers(0, 1)))
    found = cuda.plan(replace(dense, layouts=(view, *dense.layouts[1:])), T4)
    assert min(view.strides) > 0 or found.regime != "panel"
    assert all(each.groups[0] > 0 for each in found.launches)


@settings(max_examples=500)
@given(shapes, st.sampled_from([LEAST, LARGE]))
def test_vulkan_plans_respect_the_reported_limits(shape, device):
    if math.prod(shape) * 4 > device.max_buffer:
        return
    for launch in plan("vulkan/tuned", device, shape).launches:
        assert launch.block[0] <= device.max_block and max(launch.groups) <= 65535
        assert dict(launch.defines)["SLOTS"] * 4 <= device.max_shared


@pytest.mark.parametrize("name", ["cupy/tuned", "vulkan/tuned"])
def test_a_sweep_over_lengths_shares_compiled_code(name):
    device = H100 if name == "cupy/tuned" else LARGE
    lengths = {int(1.002**k) + 1 for k in range(6245)}
    launches = [plan(name, device, (1000, n, 1)).launches[0] for n in lengths]
    assert len(lengths) > 3000 and len({(x.source, x.defines) for x in launches}) < 100


@pytest.mark.parametrize("n", [3, 21])
def test_a_sweep_over_the_inner_size_shares_compiled_code(n):
    plans = [plan("cupy/tuned", H100, (64, n, k), "bfloat16") for k in range(2, 9000)]
    assert len({(p.launches[0].source, p.launches[0].defines) for p in plans}) < 30


@pytest.mark.parametrize("card", [H100, T4, LARGE], ids=["H100", "T4", "Vulkan"])
@pytest.mark.parametrize("type", ["float32", "bfloat16"])
@pytest.mark.parametrize("shape", [(8, 2**24, 1), (512, 2**18, 1), (1, 8192, 16384)])
def test_scratch_is_under_one_percent(card, type, shape):
    scratch = plan(f"{card.api}/tuned", card, shape, type).scratch
    size = sum(count * TYPES[dtype].itemsize for count, dtype in scratch.values())
    assert size < math.prod(shape) * TYPES[type].itemsize / 100


@pytest.mark.parametrize(("card", "arch"), [(H100, 90), (T4, 75)], ids=["90", "75"])
def test_every_regime_compiles(card, arch):
    kinds = [
        ("bfloat16", {}),
        ("float16", {"log": True}),
        ("float64", {"log": True, "beta": -1.0}),
        ("float32", {"beta": 0.0}),
    ]
    for index, (shape, *_) in enumerate(CUDA_CASES):
        type, options = kinds[index % 4]
        launch = plan("cupy/tuned", card, shape, type, **options).launches[0]
        assert "warning" not in compiled(launch, arch).log


@pytest.mark.parametrize("type", ["float32", "bfloat16"])
@pytest.mark.parametrize("n", [10, 197, 4096, 50257, 2**24])
def test_tuned_rows_move_16_bytes_and_spill_nothing(type, n):
    result = compiled(plan("cupy/tuned", H100, (4096, n, 1), type).launches[0], 90)
    for access in ("ld", "st"):
        assert re.search(rf"{access}\.global[\w.:]*\.v4\.[ufb]32", result.ptx)
    assert set(re.findall(r"(\d+) bytes spill", result.log)) == {"0"}


@pytest.mark.parametrize("operation", [BACKWARD, CROSS_ENTROPY], ids=str)
@pytest.mark.parametrize("n", [197, 50257, 2**24 + 1])
def test_training_moves_16_bytes_and_spills_nothing(operation, n):
    problem = Problem.dense(operation.variant("bfloat16"), 4096, n)
    result = compiled(cuda.plan(problem, H100).launches[0], 90)
    for access in ("ld", "st"):
        assert re.search(rf"{access}\.global[\w.:]*\.v4\.[ufb]32", result.ptx)
    assert set(re.findall(r"(\d+) bytes spill", result.log)) == {"0"}
    assert "warning" not in result.log


@pytest.mark.parametrize(
    ("variant", "shape", "gap"),
    [
        (BACKWARD.variant("bfloat16"), (9, 23, 4001), 1),
        (BACKWARD.variant("float64"), (9, 23, 4001), 1),
        (SOFTMAX.variant("bfloat16")._replace(out_type="float32"), (9, 24, 4001), 0),
        (CROSS_ENTROPY.variant("float64", label_smoothing=0.1), (99, 257, 3), 0),
        (CROSS_ENTROPY.variant("bfloat16", label_smoothing=0.1), (9, 150_001, 2), 0),
    ],
)
def test_the_fullest_panels_fit_shared_memory(variant, shape, gap):
    dense = Problem.dense(variant, *shape)
    (plane, line, _), _ = dense.layouts[0]
    layouts = Layout((plane + gap, line, 1)), *dense.layouts[1:]
    found = cuda.plan(replace(dense, layouts=layouts), H100)
    assert found.regime == "panel"
    assert "warning" not in compiled(found.launches[0], 90).log


@pytest.mark.parametrize("step", ["naive", "shared", "vector", "online"])
def test_only_the_vector_lesson_kernel_loads_wide(step):
    ptx = compiled(plan(f"cupy/{step}", T4, (9, 99, 1)).launches[0], 75).ptx
    for access in ("ld", "st"):
        wide = re.search(rf"{access}\.global[\w.]*\.v4\.[fb]32", ptx)
        assert bool(wide) == (step == "vector")


@pytest.mark.gpu
@pytest.mark.parametrize("step", ["shared", "vector", "tuned"])
def test_nvidias_opencl_keeps_the_wide_loads_wide(step):
    device = ready(f"opencl/{step}").open()
    if "NVIDIA" not in device.info.name:
        pytest.skip("only NVIDIA's binaries are PTX")
    launch = plan(f"opencl/{step}", device.info, (9, 999, 1)).launches[0]
    ptx = (
        device.kernels(launch.source, launch.defines)[launch.entry]
        .program.binaries[0]
        .decode()
    )
    for access in ("ld", "st"):
        wide = re.search(rf"{access}\.global[\w.]*\.v4\.[fb]32", ptx)
        assert bool(wide) == (step != "shared")
