"""Faults and counts in all four APIs, held against the tools that judge real code."""

import re
import shutil

import numpy as np
import oclgrind
import pytest
from cards import planning_for
from support import (
    check,
    line_of,
    missing,
    normal,
    oclgrind_job,
    ready,
    special_rows,
    without_barrier,
)
from test_compiled_languages import kernel_of, traced

import softmax_lab as sl
from scripts.card import compare
from scripts.card.launches import LAUNCHES, PLANTED
from softmax_lab import cuda, own
from softmax_lab.core.plans import Problem
from softmax_lab.core.softmax import SOFTMAX

COMPILED = ["cupy", "opencl", "vulkan"]
ON_GPU = [k.name for k in sl.catalog() if k.design.api in COMPILED]
BARRIERS = {"cupy": "__syncthreads()", "opencl": "barrier(1)", "vulkan": "barrier()"}
SHARED = {
    "cupy": "__shared__ float s[64];",
    "opencl": "local float s[64];",
    "vulkan": "shared float s[64];@",
}


def simulated(name):
    return ready(name, device="simulator")


def lesson(name, rows, n, block=64):
    simulated(name)
    x = normal(rows * n)
    return sl.trace(name, rows, block, x, np.empty_like(x), rows, n)


@pytest.mark.parametrize("name", ON_GPU)
def test_every_gpu_kernel_runs_there_with_no_fault(name):
    kernel = simulated(name)
    for n in (1, 7, 64 if "workgroup" in name else 131):
        check(kernel, special_rows(n)[:: 1 if n == 7 else 5])
    assert not own.races(name, normal((2, 61)))


def test_cuda_runs_there_only_when_asked_to():
    simulated("cupy/naive")
    plain = sl.kernel("cupy/naive")
    assert not plain.available or plain.open().info.kind == "gpu"


@pytest.mark.parametrize(
    ("shape", "regime", "type", "options"),
    [
        ((70, 3, 1), "tiny", "float32", {}),
        ((9, 23, 1), "tiny", "bfloat16", {"log": True}),
        ((5, 197, 1), "warp", "float16", {"beta": -0.5}),
        ((2, 50, 3), "panel", "float64", {}),
        ((2, 1101, 1), "block", "float32", {"log": True}),
        ((1, 2056, 1), "block", "bfloat16", {}),
        ((1, 32_801, 1), "overflow", "float32", {}),
        ((1, 16_401, 1), "split", "float64", {}),
        ((2, 5, 48), "column", "float16", {}),
        ((1, 21, 531), "panel", "bfloat16", {}),
        ((1, 40, 24), "tile", "float32", {}),
        ((1, 530, 33), "tile split", "float64", {"log": True}),
    ],
)
def test_the_tuned_cuda_regimes(shape, regime, type, options):
    units = 1 if regime == "overflow" else 2
    kernel = planning_for(simulated("cupy/tuned"), units=units)
    problem = Problem.dense(SOFTMAX.variant(type), *shape)
    assert kernel.plan(problem, kernel.open().info).regime == regime
    x = normal(shape, type)
    x[0, ::3] = -np.inf
    check(kernel, x, 1, **options)


@pytest.mark.parametrize("step", ["naive", "shared"])
def test_one_set_of_counts(step):
    def counts(api):
        return repr(lesson(f"{api}/{step}", 3, 101)).partition(":")[2]

    assert {counts(api) for api in COMPILED} == {counts("numba")}


@pytest.mark.parametrize("api", COMPILED)
def test_the_width_of_each_load(api):
    found = lesson(f"{api}/vector", 1, 514)
    assert found.load_widths == {16: 3 * 4, 4: 3} and found.store_widths == {
        16: 4,
        4: 1,
    }
    assert found.load_sectors == 3 * (512 // 8 + 1)
    assert "4 and 16" in repr(found) and "16 sectors" in found.plot_accesses().title
    assert "64 values of partial become one in 6 levels" in found.plot_tree().title


def test_vload4_promises_no_alignment_so_it_is_four_loads():
    assert traced("opencl", "r = vload4(t, x).y;")[1].load_widths == {4: 2 + 2 * 4}


@pytest.mark.parametrize("api", COMPILED)
@pytest.mark.parametrize(
    ("body", "kind", "element"),
    [
        ("s[t] = v; r = s[63 - t];", "race", "s[32]"),
        ("s[t] = v; BARRIER; r = s[t + 1];", "out-of-bounds", "s[64]"),
        ("r = x[t - 1];", "out-of-bounds", "x[-1]"),
        ("float unused = x[t + 200];", "out-of-bounds", "x[256]"),
        ("float a[4]; a[t % 5] = v;", "out-of-bounds", "a[4]"),
        ("float a[4]; a[0] = v; r = a[t % 2];", "uninitialised", "a[1]"),
        ("if (t < 40) s[t] = v; BARRIER; r = s[t];", "uninitialised", "s[40]"),
        ("if (t < 40) BARRIER;", "divergent-barrier", ""),
        ("if (t < 40) { BARRIER; } else { BARRIER; }", "divergent-barrier", ""),
        ("for (int i = t; i < 70; i += 64) BARRIER;", "divergent-barrier", ""),
        ("if (t == 9) y[0] = 1;", "race", "y[0]"),
    ],
)
def test_a_fault_is_told_at_its_line(api, body, kind, element):
    case = SHARED[api] + body.replace("BARRIER", BARRIERS[api])
    (fault,) = traced(api, case)[1].faults
    assert (fault.kind, fault.element) == (kind, element)
    lines = kernel_of(api, case).code.text.split("\n")
    assert case.rpartition("@")[2] in lines[min(fault.lines) - 1]
    assert fault.source == tuple(lines[number - 1].strip() for number in fault.lines)
    assert "cuda.sync" not in fault.message


@pytest.mark.parametrize("api", COMPILED)
def test_an_endless_loop_is_stopped_at_its_line(api):
    with pytest.raises(sl.KernelError, match=r"(?s)seems endless.*line \d+: while \(n"):
        traced(api, "while (n > 0) r += 1;")


def test_a_vector_races_with_each_of_its_elements():
    case = "if (!t) *(float4*)y = make_float4(0, 0, 0, 0);"
    found = traced("cupy", case)[1].faults
    assert [(fault.kind, fault.count) for fault in found] == [("race", 3)]


def test_a_plain_launch_stops_at_a_stray_or_misaligned_access():
    simulated("cupy/shared")
    for case, words in [
        ("r = x[t + 9];", "out of bounds"),
        ("float2 q = *(float2*)(x + 1);", "misaligned"),
    ]:
        kernel = kernel_of("cupy", case).changed(device="simulator", block=32)
        with pytest.raises(sl.KernelError, match=f"(?s){words}.*line 4"):
            sl.softmax(normal(32), kernel=kernel)


def test_a_slice_of_a_device_array_keeps_its_alignment():
    simulated("cupy/vector")
    x = cuda.to_device(normal(20))
    if hasattr(x, "simulated"):
        faults = sl.trace("cupy/vector", 1, 32, x[1:], normal(16), 1, 16).faults
        assert {fault.kind for fault in faults} == {"misaligned"}
    assert not sl.trace("cupy/vector", 1, 32, x[4:], normal(16), 1, 16).faults


@pytest.mark.parametrize(
    ("api", "text"),
    [
        ("cupy", "__global__ void flip(int* a) { extern __shared__ int s[];"),
        ("opencl", "kernel void flip(global int* a, local int* s) {"),
    ],
)
def test_any_signature_and_dynamic_shared_memory(api, text):
    t = "threadIdx.x" if api == "cupy" else "get_local_id(0)"
    text += f"int t = {t}; s[t] = a[t]; {BARRIERS[api]}; a[t] = s[7 - t]; }}"
    kernel, a = (
        own.kernel(text, simulated(f"{api}/naive").name),
        np.arange(8, dtype="i"),
    )
    assert not sl.trace(kernel, 1, 8, a, shared_bytes=32).faults
    assert a.tolist() == [*range(7, -1, -1)]
    assert sl.trace(kernel, 1, 8, a, shared_bytes=28).faults[0].element == "s[7]"


@pytest.mark.parametrize("api", COMPILED)
@pytest.mark.parametrize(
    ("args", "error", "words"),
    [
        (
            (np.zeros(8), normal(8), 1, 8),
            TypeError,
            r"x holds float64.*astype\(np.float32\)",
        ),
        ((normal(16)[::2], normal(8), 1, 8), ValueError, "contiguous"),
        ((normal(8), normal(8), 1, 8.0), TypeError, "n must be an integer"),
        ((normal(8), normal(8), 1, 2**40), ValueError, "32 bits"),
        ((normal(8), normal(8), 1), TypeError, r"\(x, y, rows, n\) takes 4"),
    ],
)
def test_wrong_arguments(api, args, error, words):
    with pytest.raises(error, match=words):
        sl.trace(simulated(f"{api}/shared"), 1, 32, *args)


def test_what_cannot_be_traced_says_so():
    with pytest.raises(ValueError, match=r"own\.races runs it"):
        sl.trace("cupy/tuned", 1, 32)
    with pytest.raises(sl.Unavailable, match="The simulator runs numba"):
        own.races("cpu/tuned")
    with pytest.raises(ValueError, match="fixes its workgroup at 64"):
        sl.trace(simulated("vulkan/workgroup"), 1, 32, normal(8), normal(8), 1, 8, 0)


@pytest.mark.parametrize("api", ["numba", *COMPILED])
def test_races_finds_a_missing_barrier(api):
    name = simulated(f"{api}/shared").name
    assert "found no race" in repr(own.races(own.kernel(sl.kernel(name).source, name)))
    found = own.races(own.kernel(without_barrier(name, "max_val = partial[0]"), name))
    lines = line_of(name, "max_val = partial[0]"), line_of(name, "partial[t] = total")
    assert [(each.kind, each.lines) for each in found] == [("race", lines)]
    assert f"line {lines[0]}: max_val = partial[0]" in repr(found)
    with pytest.raises(ValueError, match="16,384"):
        own.races(name, np.zeros(2**15, np.float32))


def test_races_tries_small_subgroups_too():
    source = simulated("vulkan/online").source.replace("[1024]", "[2]")
    found = own.races(own.kernel(source, "vulkan/online", block=64))
    assert {each.kind for each in found} == {"out-of-bounds"}


def mutants(source):
    """The source with each barrier dropped, and each `<` and `<=` made one too wide."""
    for found in re.finditer(r"barrier\(CLK_LOCAL_MEM_FENCE\);| < (?=[nglv])", source):
        new = " <= " if "<" in found[0] else ""
        if "//" not in source[source.rfind("\n", 0, found.start()) : found.start()]:
            yield source[: found.start()] + new + source[found.end() :]


def test_oclgrind_gives_the_same_verdicts():
    name, x = ready("opencl/vector").name, normal((2, 75, 1))
    if not shutil.which("oclgrind"):
        missing("oclgrind", "Oclgrind is not installed.")
    sources = [sl.kernel(name).source, *mutants(sl.kernel(name).source)]
    kernels = [own.kernel(source, name, block=32) for source in sources]
    theirs = oclgrind.examine([oclgrind_job(kernel, x) for kernel in kernels])
    verdicts = []
    for kernel, report in zip(kernels, theirs, strict=True):
        kinds = {fault.kind for fault in own.races(kernel, x[..., 0])}
        assert kinds - {"uninitialised"} == {each.kind for each in report.findings}
        verdicts.append(bool(kinds))
    assert not verdicts[0] and sum(verdicts) >= 8


@pytest.mark.parametrize("name", PLANTED)
def test_compute_sanitizer_gave_the_same_verdicts(name):
    simulated("cupy/naive")
    tools = [v for k, v in compare.RECORDED["faults"][name].items() if k != "planted"]
    lines = {line for tool in tools for line in tool["lines"]}
    if PLANTED[name] == "wrong-mask":
        with pytest.raises(sl.KernelError, match=f"(?s)not name it.*line {min(lines)}"):
            compare.planted(name)
        return
    faults = compare.planted(name).faults
    assert {fault.kind for fault in faults} == {PLANTED[name]} - {"clean"}
    assert lines <= {line for fault in faults for line in fault.lines}


# The simulator counts each access in the source. Here the card's compiler kept a value
# in a register, joined loads, or unrolled a loop that lanes leave at different times.
OPTIMISED = (
    "vector, 64|_norm_[tw]|matvec_warps|brent_kung|histogram_shared|search|/nbody,"
)
KINDS = {(s.file.name, s.entry): s for s in LAUNCHES}


@pytest.mark.parametrize("sample", [*KINDS.values()][::3], ids=lambda s: s.name)
def test_the_card_gave_the_same_values_and_counts(sample):
    simulated(f"{sample.api}/naive")
    for what, (ours, theirs) in compare.compare(sample).items():
        if what == "values" and "vulkan/mandelbrot" in sample.name:
            assert ours != theirs, "docs/simulator.md lists this one as differing"
        elif what in ("values", "faults") or not re.search(OPTIMISED, sample.name):
            assert ours == theirs, what
