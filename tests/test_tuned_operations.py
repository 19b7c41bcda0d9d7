"""Every operation in each regime of cupy/tuned, on the simulator and on a card."""

import numpy as np
import pytest
from cards import CUDA_CASES, planning_for
from support import normal, ready, special_rows

from softmax_lab.call import running
from softmax_lab.call.placement import Slab
from softmax_lab.core import SOFTMAX, Layout, Problem
from softmax_lab.core.softmax import BACKWARD, CROSS_ENTROPY, LOSS, LOSS_BACKWARD
from softmax_lab.designs import registry

WIDENING = SOFTMAX.variant("float16")._replace(out_type="float32")


def inputs_of(variant, shape):
    """Folded inputs. Where there are enough rows, some of them hold hazards."""
    (outside, n, inside), type = shape, variant.in_type
    rng, rows = np.random.default_rng(n), outside * inside
    x, dy = normal((rows, n), type, 1), normal((rows, n), type, 2)
    x[0, ::3] = -np.inf
    hazards = special_rows(n, type)[: max(rows - 2, 0)] if n < 200_000 else x[:0]
    x[2 : 2 + len(hazards)] = hazards
    labels = rng.integers(n, size=(rows, 1))
    labels[1::7], labels[4::7], labels[5::9], labels[6::11] = n - 1, 0, -100, n
    if variant.operation == BACKWARD:
        forward = SOFTMAX.variant(log=variant.options.log)
        with np.errstate(over="ignore"):
            x = forward.reference([x])[0].astype(type)
    dloss = rng.standard_normal((rows, 1))
    named = {"x": x, "y": x, "dy": dy, "labels": labels, "dloss": dloss}
    return [
        named[each.name].astype(variant.type_of(each)).reshape(outside, inside, -1)
        for each in variant.operation.inputs
    ]


def check(kernel, variant, shape, padding=0, order=(0, 1, 2)):
    """With `padding`, each input's planes are that much further apart than the last's.

    `order` is that of the folded axes in memory.
    """

    def layout(folded):
        return Layout(tuple(step // folded.itemsize for step in folded.strides))

    kernel = kernel(variant.operation)
    handle, dense = kernel.open(), Problem.dense(variant, *shape)
    inputs, views, layouts = inputs_of(variant, shape), [], list(dense.layouts)
    stored = [shape[axis] for axis in order]
    for k, each in enumerate(variant.operation.operands):
        if not each.per_row:
            layouts[k] = layout(np.empty(stored).transpose(order))
    for k, rows in enumerate(inputs):
        view = np.ascontiguousarray(rows.swapaxes(1, 2).transpose(order))
        if padding and rows.shape[2] == shape[1]:
            wider = (0, 0), (0, padding * (k + 1)), (0, 0)
            view = np.pad(view, wider, constant_values=np.nan)[:, : stored[1]]
            layouts[k] = layout(view.transpose(order))
        view = view.transpose(order)
        views.append(view.view("uint16") if view.itemsize == 2 else view)
    problem = Problem(variant, *shape, tuple(layouts))
    plan = kernel.plan(problem, handle.info)
    found = running.execute(handle, Slab((), problem, unpacked=len(views)), views, plan)
    outputs = []
    for each in variant.operation.outputs:
        folded = shape[0], -1, shape[2]
        flat = found[each.name].view(variant.type_of(each))
        result = flat.reshape([folded[axis] for axis in order]).transpose(order)
        outputs.append(result.swapaxes(1, 2))
    verdicts = variant.within_bound(inputs + outputs, tight=True)
    for each, good in zip(variant.operation.outputs, verdicts, strict=True):
        assert good.all(), (variant, plan.regime, each.name, np.argwhere(~good)[:4])
    return plan


def tuned(device=None, **limits):
    chosen = ready("cupy/tuned", device=device)
    return lambda operation: planning_for(registry.resolve(chosen, operation), **limits)


def smoothed(operation, type):
    return operation.variant(type, label_smoothing=0.1)


@pytest.mark.parametrize(
    ("variant", "shape", "padding", "regime"),
    [
        (BACKWARD.variant("bfloat16"), (70, 3, 1), 0, "tiny"),
        (smoothed(CROSS_ENTROPY, "float32"), (140, 5, 1), 0, "tiny"),
        (SOFTMAX.variant("bfloat16"), (9, 197, 1), 2, "warp"),
        (BACKWARD.variant("float32", log=True, beta=-2), (5, 201, 1), 1, "warp"),
        (smoothed(LOSS, "float16"), (26, 67, 1), 0, "warp"),
        (LOSS_BACKWARD.variant("float32"), (3, 1101, 1), 3, "block"),
        (smoothed(CROSS_ENTROPY, "float64"), (1, 16_401, 1), 0, "split"),
        (CROSS_ENTROPY.variant("float16"), (2, 5, 48), 0, "column"),
        (CROSS_ENTROPY.variant("float16"), (2, 5, 38), 9, "column"),
        (SOFTMAX.variant("float64"), (2, 50, 3), 60, "warp"),
        (CROSS_ENTROPY.variant("float32"), (80, 4, 7), 0, "panel"),
        (smoothed(CROSS_ENTROPY, "bfloat16"), (1, 17, 531), 0, "panel"),
        (BACKWARD.variant("float32"), (2, 5, 841), 9, "panel"),
        (BACKWARD.variant("bfloat16"), (40, 40, 1), 1, "panel"),
        (smoothed(LOSS, "float16"), (2, 1101, 3), 0, "panel"),
        (smoothed(CROSS_ENTROPY, "float16"), (4, 2, 5), 0, "panel"),
        (WIDENING, (9, 37, 9), 1, "panel"),
        (BACKWARD.variant("bfloat16"), (2, 237, 9), 0, "tile"),
        (smoothed(CROSS_ENTROPY, "float32"), (1, 82, 27), 0, "tile"),
        (CROSS_ENTROPY.variant("bfloat16"), (2, 35, 131), 0, "tile"),
    ],
    ids=lambda value: str(getattr(value, "operation", value)),
)
def test_on_the_simulator(variant, shape, padding, regime):
    kernel = tuned("simulator", units=2)
    assert check(kernel, variant, shape, padding).regime == regime


@pytest.mark.gpu
@pytest.mark.parametrize("clusters", [True, False])
@pytest.mark.parametrize("shape", [case[0] for case in CUDA_CASES], ids=str)
def test_on_a_card(shape, clusters):
    older = {"units": min(shape[0] + 1, 24), "max_cluster": 1}
    kernel = tuned() if clusters else tuned(**older)
    check(kernel, BACKWARD.variant("bfloat16", log=clusters), shape)
    check(kernel, BACKWARD.variant("float32", beta=-0.5), shape, padding=1)
    check(kernel, CROSS_ENTROPY.variant("float32" if clusters else "float16"), shape)
    check(kernel, smoothed(CROSS_ENTROPY, "bfloat16"), shape, padding=3 * clusters)
    check(kernel, smoothed(LOSS, "float64"), shape)
    check(kernel, LOSS_BACKWARD.variant("float16"), shape)
    check(kernel, WIDENING if clusters else SOFTMAX.variant("float64"), shape, 1)


@pytest.mark.parametrize(
    "device", ["simulator", pytest.param(None, marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize(
    "variant",
    [CROSS_ENTROPY.variant("bfloat16"), BACKWARD.variant()],
    ids=["loss", "dx"],
)
def test_short_rows_of_a_batch_without_its_last_token(device, variant):
    shape = 2, 65, 67 if device else 511
    assert check(tuned(device), variant, shape, 1, order=(0, 2, 1)).regime == "panel"
