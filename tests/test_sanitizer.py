"""The CUDA kernels under compute-sanitizer, and a planted fault for each check."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from cards import CUDA_CASES, H100, planning_for
from operands import TRAINING, further_inputs, performed
from support import missing, normal, without_barrier

import softmax_lab as sl
from softmax_lab.core import Problem
from softmax_lab.designs import registry

SHARED = sl.kernel("cupy/shared").source
PLANTED = {
    "memcheck": (SHARED, "i <= n".join(SHARED.rsplit("i < n", 1))),
    "racecheck": (SHARED, without_barrier("cupy/shared", "max_val = partial[0]")),
}


def sanitize(tool, part):
    program = shutil.which("compute-sanitizer")
    if program is None:
        missing("sanitizer", "compute-sanitizer is not installed")
    # Numba probes the driver for functions that it may lack, which is no fault.
    options = ["--tool", tool, "--report-api-errors", "no"]
    command = [program, *options, sys.executable, __file__, part]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    summary = re.search(r"SUMMARY: (\d+)", done.stdout)
    assert summary, done.stdout + done.stderr
    return int(summary[1]), done


@pytest.mark.gpu
@pytest.mark.parametrize("tool", PLANTED)
@pytest.mark.parametrize("part", ["lessons", "tuned", *map(str, TRAINING)])
def test_clean(tool, part):
    faults, done = sanitize(tool, part)
    assert faults == 0 and "finished" in done.stdout, done.stdout[:3000] + done.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("tool", PLANTED)
def test_a_planted_fault_is_found(tool):
    assert sanitize(tool, tool)[0] > 0


def cases(operation):
    """Kernels, shapes, types and options that take an operation through each regime."""
    tuned = sl.kernel("cupy/tuned", operation=operation)
    others = (
        {"log": True} if "log" in tuned.design.options else {"label_smoothing": 0.1}
    )
    yield planning_for(tuned, units=2, max_cluster=1), (3, 50_001, 1), "float32", {}
    seen = set()
    for (_, n, inside), regime, _ in CUDA_CASES:
        shape = (3 if n * inside < 200_000 else 1, n, inside)
        yield tuned, shape, "float32", {}
        # In 16 bits these have pairs out of step, a halo, and a cluster of panels.
        if regime not in seen or n in (150, 31, 20_001):
            seen.add(regime)
            yield tuned, shape, "float16", others


@pytest.mark.parametrize("operation", [each.name for each in TRAINING])
def test_the_cases_reach_every_regime(operation):
    reached = set()
    for kernel, shape, type, options in cases(operation):
        variant = kernel.design.operation.variant(type, **options)
        reached.add(
            kernel.plan(Problem.dense(variant, *shape), H100).launches[0].source
        )
    regimes = {name for name in kernel.design.files if name.endswith(".cu")}
    assert {source.name for source in reached} == regimes


def run_cases(operation, upload):
    for kernel, shape, type, options in cases(operation):
        inputs = further_inputs(kernel, normal(shape, type), 1, **options)
        if inputs[1].dtype == np.int64:  # a label out of range must touch nothing
            inputs[1].flat[1:3] = [shape[1], -(2**40)][: inputs[1].size - 1]
        on_card = [upload(np.ascontiguousarray(a)) for a in inputs]
        performed(kernel, on_card, 1, **options)[0].get()
        if shape[2] == 1 and 64 < shape[1] < 200_000 and type == "float32":
            # These rows end where their buffer does, and are out of step with the rest.
            padded = np.pad(inputs[0], [(0, 0), (3, 0), (0, 0)])
            on_card[0] = upload(padded)[:, 3:]
            performed(kernel, on_card, 1, **options)[0].get()


def planted(old, new):
    kernel = sl.kernel("cupy/shared", block=128)

    def plan(*args, **settings):
        whole = kernel.design.plan(*args, **settings)
        (launch,) = whole.launches
        assert old in launch.source.text
        source = replace(launch.source, text=launch.source.text.replace(old, new))
        return replace(whole, launches=(replace(launch, source=source),))

    return replace(kernel, design=replace(kernel.design, plan=plan))


def workload(part):
    import cupy

    cupy.cuda.set_allocator(None)  # the pool's large blocks would hide a stray access
    if part in PLANTED:
        sl.softmax(normal((3, 131)), kernel=planted(*PLANTED[part]))
    elif part == "tuned":
        older = planning_for(sl.kernel("cupy/tuned"), units=2, max_cluster=1)
        sl.softmax(cupy.asarray(normal((2, 50_001))), kernel=older).get()
        for (_, n, inside), *_ in CUDA_CASES:
            shape = (3 if n * inside < 200_000 else 1, n, inside)
            sl.softmax(cupy.asarray(normal(shape)), 1).get()
            if n * inside < 200_000:
                sl.log_softmax(cupy.asarray(normal(shape, "float16")), 1).get()
    elif part == "lessons":
        for design in registry.declared():
            if design.api in ("numba", "cupy") and design.step != "tuned":
                kernel = sl.kernel(design.name, operation=design.operation.name)
                for n in (3, 1031):
                    performed(kernel, further_inputs(kernel, normal((3, n)), -1))
    else:
        run_cases(part, cupy.asarray)
    print("finished")


if __name__ == "__main__":
    os.environ.pop("SOFTMAX_LAB_DEVICE_NUMBA", None)
    workload(sys.argv[1])
