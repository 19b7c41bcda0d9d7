"""`opencl/strided`'s three kernels in both forms, and the host's choice."""

import numpy as np
import oclgrind
import pytest
from support import check, each_kernel, normal, ready, special_rows

import softmax_lab as sl
from softmax_lab import inside
from softmax_lab.core.plans import DeviceInfo
from softmax_lab.designs.registry import Kernel

KERNELS = {"along_row": 1, "any_stride": 6, "four_rows": 12}  # and an `inside` for each


def hazards(n, columns, type="float32"):
    """`special_rows` as a dense (outside, n, inside) array."""
    return special_rows(n, type).reshape(-1, columns, n).swapaxes(1, 2).copy()


@pytest.mark.parametrize("form", ["serial", "local"])
@pytest.mark.parametrize("entry", KERNELS)
def test_each_kernel_in_each_form(entry, form):
    kernel = ready("opencl/strided", form=form)
    for n in (1, 4, 5, 6, 7, 8, 1030):  # each tail from 1 to 4, and several rounds
        x = hazards(n, KERNELS[entry])
        if n > 1:  # rows of one element fold into a single column
            assert inside.plan(kernel, x, 1).plan.regime == f"{entry}, {form}"
        check(kernel, x, 1)
        check(kernel, hazards(n, KERNELS[entry], "float16"), 1, log=True, beta=-0.5)


def test_half_is_rounded_once():
    kernel = ready("opencl/strided", form="serial")
    for columns in KERNELS.values():
        x = normal((20, 7, columns), "float16")
        wide = sl.softmax(x, 1, kernel=kernel, dtype=np.float32)
        assert (sl.softmax(x, 1, kernel=kernel) == wide.astype(np.float16)).all()


def test_width_1_forces_the_scalar_kernel():
    kernel = ready("opencl/strided", width=1)
    for columns in KERNELS.values():
        x = hazards(9, columns)
        assert inside.plan(kernel, x, 1).plan.launches[0].entry == "any_stride"
        check(kernel, x, 1)


def test_the_local_form_needs_a_group_of_four():
    x = normal((3, 1000))
    assert inside.plan(ready("opencl/strided", block=4), x).plan.regime.endswith(
        "local"
    )
    assert inside.plan(ready("opencl/strided", block=2), x).plan.regime.endswith(
        "serial"
    )
    with pytest.raises(ValueError, match="block of 4 or more"):
        sl.softmax(x, kernel=sl.kernel("opencl/strided", form="local", block=2))


def test_a_cut_across_columns_keeps_the_vector_kernel():
    account = inside.plan("opencl/strided", (1001, 40_000), 0, device=oclgrind.DEVICE)
    assert account.plan.launches[0].entry == "four_rows"
    assert account.problem.inside < 40_000 and "first of 10 pieces" in str(account)


def test_the_account_tells_the_hosts_choice():
    account = inside.plan(
        "opencl/strided",
        (5, 7, 60),
        1,
        dtype="float16",
        log=True,
        device=oclgrind.DEVICE,
    )
    text = str(account)
    for words in (
        "opencl/strided on Oclgrind",
        "log-softmax of float16 (5, 7, 60), axis 1",
        "outside 5 x n 7 x inside 60",
        "four_rows, serial",
        account.plan.why,
        "four_rows: grid 2, block 64",  # 75 work-items, rounded up
        "HALF_IN=1 HALF_OUT=1 LOG=1 TEAM=1",
    ):
        assert words in text


@each_kernel()
def test_the_account_is_of_the_plan_that_runs(kernel, monkeypatch):
    ran, plan = [], type(kernel).plan
    monkeypatch.setattr(
        type(kernel), "plan", lambda *args: ran.append(plan(*args)) or ran[-1]
    )
    dense = normal((2, 9, 4))
    for x, axis in [(dense, -1), (dense, 1), (dense[:, :5, 1:], -1), (dense.T, 0)]:
        sl.softmax(x, axis, kernel=kernel)
        real = repr(ran[-1])  # a NaN among the arguments would not equal itself
        assert repr(inside.plan(kernel, x, axis).plan) == real
        if x is dense:
            assert repr(inside.plan(kernel, x.shape, axis).plan) == real


@pytest.mark.parametrize("name", [kernel.name for kernel in sl.catalog()])
def test_an_account_needs_neither_the_device_nor_the_data(name, monkeypatch):
    monkeypatch.delattr(Kernel, "open")
    card = DeviceInfo(name.partition("/")[0], "H100", "", "gpu", units=132, warp=32)
    for shape in [(1000, 64), (2**33, 10)]:
        account = inside.plan(name, shape, device=card)
        assert "H100" in str(account)
        assert all(launch.entry in str(account) for launch in account.plan.launches)


@pytest.mark.parametrize(
    ("given", "options", "words"),
    [
        ((0, 3), {}, "empty"),
        ((1.5, 2.0), {}, "A tuple is a shape"),
        ((2, 3), {"axis": 2}, "choose an axis"),
        ((2, 3), {"dtype": int}, "dtype must be one of"),
        ((2, 3), {"dtype": "bfloat16"}, "does not take bfloat16"),
        ((2, 3), {"beta": 1e30}, "out of range"),
        ((2, 3), {"device": DeviceInfo("cupy", "H100", "", "gpu")}, "api is 'opencl'"),
    ],
)
def test_no_account_of_a_call_that_would_not_run(given, options, words):
    with pytest.raises(ValueError, match=words):
        inside.plan("opencl/strided", given, **{"device": oclgrind.DEVICE, **options})
