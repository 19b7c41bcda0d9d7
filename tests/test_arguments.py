"""Bad input gets a clear error before any device is touched."""

import collections

import numpy as np
import pytest
from numpy.exceptions import AxisError
from numpy.lib.stride_tricks import as_strided
from support import assert_right, normal, ready

import softmax_lab as sl
from softmax_lab import backends, cuda
from softmax_lab.call import replay

X = normal((3, 4))
MASKED = np.ma.masked_less(X, 0)


class Wrapped:
    def __init__(self, array):
        self.__array__ = lambda *_, **__: array


@pytest.fixture
def no_device(monkeypatch):
    def refuse(*_):
        pytest.fail("a device was opened")

    monkeypatch.setattr(backends, "open_device", refuse)


@pytest.mark.parametrize(
    ("x", "options", "error", "words"),
    [
        (X, {"axis": 2}, AxisError, "from -2 to 1"),
        (X, {"axis": -3}, AxisError, "from -2 to 1"),
        (X, {"axis": 1.0}, TypeError, "one integer"),
        (X, {"axis": (0, 1)}, TypeError, "one integer"),
        (X.astype(complex), {}, TypeError, "real numbers"),
        (X.astype(object), {}, TypeError, "real numbers"),
        (["a", "b"], {}, TypeError, "real numbers"),
        (None, {}, TypeError, "real numbers"),
        (np.ma.masked_array(X), {}, TypeError, r"filled\(-np.inf\)"),
        ([[1, 2], [3]], {}, ValueError, "differ in length"),
        ([1e300], {"kernel": "opencl/naive"}, ValueError, "too large for float32"),
        (X, {"beta": np.nan}, ValueError, "out of range"),
        (X, {"beta": np.inf}, ValueError, "out of range"),
        (X, {"beta": 2.0**-61}, ValueError, "out of range"),
        (X, {"beta": -(10**400)}, ValueError, "out of range"),
        (X, {"beta": "2"}, ValueError, "real number"),
        (X, {"beta": "2"}, TypeError, "real number"),  # as release 0.1.0 raised
        (X, {"beta": None}, ValueError, "real number"),
        (X, {"dtype": "half precision"}, ValueError, "dtype must be one of"),
        (X, {"dtype": 3}, ValueError, "dtype must be one of"),
        ([10**400], {}, ValueError, "too large for float64"),
        ([MASKED, MASKED], {}, TypeError, r"x\[0\] is a NumPy masked array"),
        (([X[0], MASKED[0]],), {}, TypeError, r"x\[0\]\[1\] is a NumPy masked array"),
        ([1.0, np.ma.masked], {}, TypeError, "masked array"),
        (Wrapped(MASKED), {}, TypeError, "masked array"),
        ([Wrapped(MASKED)], {}, TypeError, "masked array"),
        (collections.UserList([MASKED]), {}, TypeError, "masked array"),
        (X, {"masked_rows": "none"}, ValueError, "'uniform'"),
        (X, {"dtype": np.float64}, ValueError, "only widen"),
        (X, {"dtype": np.float16}, ValueError, "only widen"),
        (X, {"kernel": "opencl/shard"}, ValueError, "nearest names: opencl/shared"),
        (X, {"kernel": 3}, TypeError, "name is text"),
        (X, {"kernel": "opencl/naive", "beta": 2}, ValueError, r"opencl/\w+ does\."),
        (X, {"kernel": "numba/naive", "masked_rows": "zero"}, ValueError, "cpu/tuned"),
        (X.astype(float), {"kernel": "vulkan/naive"}, ValueError, "take float64"),
        (normal(65), {"kernel": "vulkan/workgroup"}, ValueError, "vulkan/shared does"),
    ],
)
def test_bad_arguments(no_device, x, options, error, words):
    with pytest.raises(error, match=words):
        sl.softmax(x, **options)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (np.ones((4, 3), np.float32), "shape"),
        (np.ones((3, 4)), "type float32"),
        ([[1.0] * 4] * 3, "same kind"),
        (read_only(np.ones((3, 4), np.float32)), "read-only"),
        (as_strided(np.ones(4, np.float32), (3, 4), (0, 4)), "overlaps itself"),
        (as_strided(np.ones(20, np.float32), (3, 4), (24, 8)), "overlaps itself"),
    ],
)
def test_a_bad_out_is_left_unchanged(no_device, out, words):
    with pytest.raises(ValueError, match=words):
        sl.softmax(X, out=out)
    assert (np.asarray(out) == 1).all()


def test_an_out_whose_rows_interleave_is_no_overlap():
    out = as_strided(np.zeros(20, np.float32), (3, 4), (16, 12))
    assert_right(sl.kernel("cpu/tuned"), sl.softmax(X, out=out), X)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"block": 48}, "32, 64"),
        ({"block": 64.0}, "not 64.0"),
        ({"block": True}, "not True"),
        ({"width": 4}, "only device, block"),
        ({"device": 1.5}, "number or part of a name"),
    ],
)
def test_bad_settings(no_device, settings, words):
    with pytest.raises(ValueError, match=words):
        sl.kernel("opencl/shared", **settings)


@pytest.mark.parametrize("name", ["opencl/naive", "vulkan/naive"])
def test_a_device_is_chosen_by_number_or_name(name):
    found = ready(name).open().info.name
    assert sl.kernel(name, device=found[:9].upper()).open().info.name == found
    assert sl.kernel(name, device=0).available
    absent = sl.kernel(name, device="no such card")
    assert not absent.available and found in absent.reason
    with pytest.raises(sl.Unavailable, match="no such card"):
        sl.softmax(X, kernel=absent)


def test_the_simulator_refuses_large_input_and_states_its_limit():
    kernel = sl.kernel("numba/naive", device="simulator")
    huge = np.broadcast_to(np.float32(0), (10**6, 10**6))
    with pytest.raises(ValueError, match=r"up to [\d,]+ elements"):
        sl.softmax(huge, kernel=kernel)
    x = normal((500, 500))
    assert_right(kernel, sl.softmax(x, kernel=kernel), x)


def test_the_catalog_shows_reasons_as_text(monkeypatch):
    def absent(*_):
        raise sl.Unavailable("<script>")

    monkeypatch.setattr(backends, "open_device", absent)
    page = sl.catalog()._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert all(k.name in page and len(k.source) > 300 for k in sl.catalog())


def test_a_remembered_call_is_checked_all_the_same():
    memory = normal(13)
    x, out = memory[:12].reshape(3, 4)[:, ::-1], np.empty((3, 4), np.float32)
    sl.softmax(x, 1, out=out)
    out[...] = 0
    assert (
        replay.attempt("softmax", (x, out), (1, None, None, False, 1.0, "nan"))[0]
        is out
    )
    assert_right(sl.kernel("cpu/tuned"), out, x)
    with pytest.raises(ValueError, match="read-only"):
        sl.softmax(x, 1, out=read_only(out.copy()))
    with pytest.raises(TypeError, match="integer"):
        sl.softmax(x, 1.0, out=out)
    before, overlapping = x.copy(), memory[:12].reshape(3, 4)
    assert_right(sl.kernel("cpu/tuned"), sl.softmax(x, 1, out=overlapping), before)


@pytest.mark.skipif(np.longdouble(0).itemsize == 8, reason="Here it is float64.")
def test_long_doubles_are_real_numbers_that_no_kernel_takes():
    with pytest.raises(TypeError, match=r"No kernel takes float\d+.*Convert it"):
        sl.softmax(X.astype(np.longdouble))


def test_integers_of_over_64_bits_count_as_float64():
    assert sl.softmax([2**70, 2**70, 0]).tolist() == [0.5, 0.5, 0]


def test_an_axis_in_an_array_is_read_at_each_call():
    axis, out = np.array(1), np.empty_like(X)
    for axis[...] in (1, 1, 0, 1):
        assert sl.softmax(X, axis, out=out) is out
        assert_right(sl.kernel("cpu/tuned"), out, X, int(axis))


def test_a_numba_device_array_comes_back_as_one():
    """It is on the card if there is one, and is the simulator's stand-in if not."""
    x, kernel = cuda.to_device(X), sl.kernel("cpu/tuned")
    for axis in (0, 1, 1):
        y = sl.softmax(x, axis)
        assert type(y) is type(x)
        assert_right(kernel, y.copy_to_host(), X, axis)
    assert_right(kernel, sl.softmax(x[:, 1:]).copy_to_host(), X[:, 1:])
    assert np.array_equal(sl.reference(x), sl.reference(X))
    with pytest.raises(ValueError, match="same kind"):
        sl.softmax(x, out=np.empty_like(X))
    assert sl.softmax(x, kernel="numba/naive", out=x) is x
    assert_right(sl.kernel("numba/naive"), x.copy_to_host(), X)
