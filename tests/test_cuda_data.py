"""CuPy arrays and PyTorch tensors stay on the card, on the caller's stream."""

import concurrent.futures
import itertools

import numpy as np
import pytest
from operands import TRAINING, assert_within_bound, further_inputs, performed
from support import assert_right, each_kernel, normal, ready

import softmax_lab as sl
from softmax_lab.call import arrays, replay
from softmax_lab.core.softmax import BACKWARD, CROSS_ENTROPY

pytestmark = pytest.mark.gpu
on_the_card = each_kernel(api=("numba", "cupy"))
in_training = each_kernel(*TRAINING, api=("numba", "cupy"))


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cupy", "torch"])
def upload(request):
    library = pytest.importorskip(request.param)
    if request.param == "cupy":
        return library.asarray
    return lambda x: library.from_numpy(x).cuda()


def right(kernel, y, x, axis=-1, **options):
    assert_right(kernel, arrays.to_numpy(y), arrays.to_numpy(x), axis, **options)


@on_the_card
def test_the_result_is_of_the_same_kind(kernel, upload):
    x = upload(normal((6, 5, 131)))
    for axis in (0, 1, 2, None, 2):  # the last call repeats one
        y = sl.softmax(x, axis, kernel=kernel)
        assert type(y) is type(x) and y.device == x.device
        right(kernel, y, x, axis)
    assert sl.softmax(x[:0], kernel=kernel).shape == (0, 5, 131)
    assert sl.softmax(upload(np.array(3, np.float32)), kernel=kernel) == 1


@on_the_card
def test_layouts_and_overlap(kernel, cupy):
    x = cupy.asarray(normal((6, 8, 70)))
    views = [
        x.transpose(2, 0, 1),
        x[1:, :5, 3:],
        x[::-1, ::2, ::-3],
        cupy.broadcast_to(x[:1, :, :1], x.shape),
        x.reshape(6, 8, 7, 10)[::2, :3, :5, 1:],
    ]
    for view, axis in itertools.product(views, (0, 1, -1)):
        right(kernel, sl.softmax(view, axis, kernel=kernel), view, axis)
    for shift in (0, 4, 3, 0):
        memory = cupy.asarray(normal(9 * 1000 + 4))
        x, out = memory[:9000].reshape(9, -1), memory[shift:][:9000].reshape(9, -1)
        before = x.copy()
        assert sl.softmax(x, kernel=kernel, out=out) is out
        right(kernel, out, before)


@pytest.mark.parametrize("type", ["float16", "float32"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((70, 3), 1),
        ((9, 197), 1),
        ((3, 4096), 1),
        ((2, 50257), 1),
        ((1, 600_001), 1),
        ((21, 64), 0),
        ((1000, 49), 0),
        ((700, 256), 0),
    ],
    ids=str,
)
def test_tuned_at_every_alignment_between_guard_zones(cupy, type, shape, axis):
    kernel, host = ready("cupy/tuned"), normal(shape, type)
    for x_at, y_at in [(0, 0), (1, 1), (7, 7), (2, 0), (0, 5), (40, 8)]:
        # NaN around x, so that a stray read that is used shows too.
        x_zone = cupy.full(host.size + 128, np.nan, type)
        y_zone = cupy.full(host.size + 128, 77, type)
        x = x_zone[32 + x_at :][: host.size].reshape(shape)
        out = y_zone[32 + y_at :][: host.size].reshape(shape)
        x.set(host)
        right(kernel, sl.softmax(x, axis, out=out), host, axis)
        out[...] = 77
        assert (y_zone == 77).all()


@pytest.mark.parametrize("type", ["float16", "bfloat16", "float32", "float64"])
def test_torch_types(torch, type):
    kernel = ready("cupy/tuned")
    x = torch.from_numpy(normal((7, 300))).cuda().to(getattr(torch, type))
    for _ in range(2):
        y = sl.log_softmax(x)
        assert y.dtype == x.dtype
        right(kernel, y, x, log=True)
    if x.element_size() == 2:
        assert sl.softmax(x, dtype=torch.float32).dtype == torch.float32
    assert sl.softmax(x.to(torch.int32)).dtype == torch.float64


def test_a_remembered_call_is_checked_all_the_same(torch):
    x = torch.from_numpy(normal((4, 100))).cuda()
    out = torch.empty_like(x)
    sl.softmax(x, 1, out=out)
    assert (
        replay.attempt("softmax", (x, out), (1, None, None, False, 1.0, "nan"))[0]
        is out
    )
    with pytest.raises(RuntimeError, match="no_grad"):
        sl.softmax(x.clone().requires_grad_(), 1, out=out)
    with pytest.raises(TypeError, match="integer"):
        sl.softmax(x, 1.0, out=out)
    with pytest.raises(ValueError, match="device"):
        sl.softmax(x, 1, out=out.cpu())
    with pytest.raises(ValueError, match="CUDA data"):
        sl.softmax(x, kernel="opencl/naive")


@pytest.mark.parametrize("name", ["cupy/tuned", "cupy/shared", "numba/shared"])
def test_work_follows_the_callers_stream(torch, name):
    kernel, host = ready(name), normal((64, 1000))
    source = torch.from_numpy(host).cuda()
    x, out = torch.zeros_like(source), torch.zeros_like(source)
    sl.softmax(x, kernel=kernel, out=out)  # compiled, and remembered
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # on another stream, the kernel would see zeros
        x.copy_(source)
        right(kernel, sl.softmax(x, kernel=kernel, out=out), host)


def test_calls_from_new_threads(cupy):
    kernel = ready("cupy/tuned")
    inputs = [cupy.asarray(normal((5, 300), seed=seed)) for seed in range(64)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for x, y in zip(inputs, pool.map(sl.softmax, inputs), strict=True):
            right(kernel, y, x)


def test_past_two_to_the_32_elements(cupy):
    shape = (2**22 + 1, 1024)
    if cupy.cuda.Device().mem_info[0] < 10 * 2**30:
        pytest.skip("needs 10 GB on the card")
    x = cupy.zeros(shape, np.float16)
    sl.softmax(x, out=x)
    assert (x[-1] == 2**-10).all() and (x[::4099] == 2**-10).all()
    x[-1] = 14
    sl.log_softmax(x, 0, out=x)
    expected = -np.log1p(2**22 * np.exp(2**-10 - 14))
    assert np.allclose(x[-1].get(), expected, 1e-3, 0)
    del x
    cupy.get_default_memory_pool().free_all_blocks()


def temporaries(cupy):
    """Calls that need memory of their own: scratch, a conversion, and rearranging."""
    wide = cupy.asarray(normal((2, 3_000_000)))
    small = cupy.asarray(normal((6, 8, 70)))
    yield wide, -1, None
    yield small.astype(np.int32), -1, None
    yield small, 1, "cupy/shared"
    yield small, 1, "numba/shared"
    yield small.reshape(6, 8, 7, 10)[::2, :3, :5, 1:], 2, None


@pytest.mark.parametrize("which", range(5))
def test_a_cuda_graph_owns_its_temporary_memory(cupy, which):
    x, axis, name = list(temporaries(cupy))[which]
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        out = sl.softmax(x, axis, kernel=name)
        expected = out.get()
        stream.begin_capture()
        sl.softmax(x, axis, kernel=name, out=out)
        graph = stream.end_capture()
        # These take whatever the call has given back to the pool.
        mine = [cupy.full(2**k, 7, np.uint8) for k in range(6, 19) for _ in range(8)]
        for _ in range(2):
            out.fill(0)
            graph.launch(stream)
            assert np.array_equal(out.get(), expected)
        assert all((each == 7).all() for each in mine)


def test_pytorchs_cuda_graphs(torch):
    kernel, x = ready("cupy/tuned"), torch.zeros(2, 3_000_000, device="cuda")
    sl.softmax(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = sl.softmax(x)
    for seed in range(2):
        x.copy_(torch.from_numpy(normal(x.shape, seed=seed)))
        graph.replay()
        right(kernel, y, x)


def test_work_follows_a_numba_arrays_stream(cupy):
    from numba import cuda

    stream, host = cuda.stream(), np.asfortranarray(normal((64, 1000), "float16"))
    x = cuda.to_device(host, stream=stream)
    for _ in range(2):
        y = sl.softmax(x, dtype=np.float32)
        assert y.stream is stream and y.is_f_contiguous()
        right(ready("cupy/tuned"), y, host)


def test_an_old_cupy_is_named_as_the_cause(torch, cupy, monkeypatch):
    x = torch.zeros(3, 11, device="cuda")
    monkeypatch.setattr(cupy.cuda, "Stream", object)
    with (
        torch.cuda.stream(torch.cuda.Stream()),
        pytest.raises(sl.Unavailable, match="14"),
    ):
        sl.softmax(x, beta=3)


def right_in_training(kernel, inputs, outputs, axis=-1):
    assert_within_bound(kernel, [*map(arrays.to_numpy, [*inputs, *outputs])], axis)


@in_training
@pytest.mark.parametrize("library", ["cupy", "torch", "numba.cuda"])
def test_training_gives_arrays_of_the_same_kind(kernel, library):
    module = pytest.importorskip(library)
    upload = {
        "cupy": lambda a: module.asarray(a),
        "torch": lambda a: module.from_numpy(a).cuda(),
        "numba.cuda": lambda a: module.to_device(a),
    }[library]
    for seed, axis in enumerate((0, 1, 2, 2)):  # the last call repeats one
        inputs = further_inputs(kernel, normal((6, 5, 131), seed=seed), axis)
        on_card = [upload(np.ascontiguousarray(a)) for a in inputs]
        outputs = performed(kernel, on_card, axis)
        assert all(type(each) is type(on_card[0]) for each in outputs)
        right_in_training(kernel, inputs, outputs, axis)


@pytest.mark.parametrize("type", ["float16", "bfloat16", "float32", "float64"])
def test_torch_types_in_training(torch, type):
    x = torch.from_numpy(normal((7, 300))).cuda().to(getattr(torch, type))
    y, labels, grad = sl.softmax(x), torch.arange(7).cuda(), torch.empty_like(x)
    dx, loss = sl.softmax_backward(y, x), sl.cross_entropy(x, labels, grad=grad)
    assert dx.dtype == x.dtype and loss.element_size() == max(x.element_size(), 4)
    right_in_training(ready("cupy/tuned", operation=BACKWARD.name), [y, x], [dx])
    kernel = ready("cupy/tuned", operation=CROSS_ENTROPY.name)
    right_in_training(kernel, [x, labels], [grad, loss])


def test_operands_must_all_be_on_the_card(torch, cupy):
    x, labels = torch.zeros(2, 3).cuda(), torch.zeros(2, dtype=torch.int64).cuda()
    grad = torch.full_like(x, 77)
    for other in labels.cpu(), cupy.zeros(2, np.int64), np.zeros(2, int), [0, 0]:
        with pytest.raises(ValueError, match=r"device|same kind"):
            sl.cross_entropy(x, other, grad=grad)
    with pytest.raises(ValueError, match="device"):
        sl.softmax_backward(x, x.cpu(), out=grad)
    with pytest.raises(ValueError, match="CUDA data"):
        sl.cross_entropy(x, labels, grad=grad, kernel="cpu/tuned")
    assert (grad == 77).all()


@in_training
def test_training_follows_the_callers_stream(torch, kernel):
    inputs = further_inputs(kernel, normal((64, 1000)), -1)
    sources = [torch.from_numpy(a).cuda() for a in inputs]
    if kernel.design.operation == CROSS_ENTROPY:  # converting them must follow it too
        sources[1] = sources[1].int()
    on_card = [*map(torch.zeros_like, sources)]
    performed(kernel, on_card)  # compiled, and remembered
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # on another stream, the kernel would see zeros
        for each, source in zip(on_card, sources, strict=True):
            each.copy_(source)
        right_in_training(kernel, inputs, performed(kernel, on_card))


@in_training
@pytest.mark.parametrize("shape", [(64, 1000), (2, 1_200_001)], ids=str)
def test_training_in_a_cuda_graph(torch, kernel, shape):
    """A capture fails if a call waits for the card, as looking at labels would."""
    inputs = further_inputs(kernel, normal(shape), -1)
    on_card = [torch.from_numpy(a).cuda() for a in inputs]
    performed(kernel, on_card)
    mode = "relaxed" if kernel.design.api == "numba" else "global"
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode=mode):
        outputs = performed(kernel, on_card)
    for seed in (1, 2):
        inputs = further_inputs(kernel, normal(shape, seed=seed), -1, seed=seed)
        for each, source in zip(on_card, inputs, strict=True):
            each.copy_(torch.from_numpy(source))
        graph.replay()
        right_in_training(kernel, inputs, outputs)
