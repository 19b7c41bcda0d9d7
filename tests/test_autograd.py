"""The operations as PyTorch custom ops: autograd, autocast, torch.compile, graphs."""

import gc
import importlib
import subprocess
import sys

import numpy as np
import pytest
from support import missing, normal

import softmax_lab as sl
from softmax_lab import own

try:
    import torch
    from torch.autograd import forward_ad
    from torch.nn import functional
    from torch.testing import assert_close
except ImportError:
    missing("torch", "PyTorch is not installed.")

# A kernel is compiled for each type and option, so the tests share few of them.
ROWS, N = 6, 37
SMOOTH = {"ignore_index": 3, "label_smoothing": 0.1}
on_a_card = pytest.mark.gpu


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=on_a_card)])
def device(request):
    return request.param


@pytest.fixture
def compiled():
    """torch.compile, by default without the slow step that generates code."""
    torch.compiler.reset()
    yield lambda f, backend="aot_eager", **options: torch.compile(
        f, fullgraph=True, backend=backend, **options
    )
    torch.compiler.reset()


def values(device, type="float32", shape=(ROWS, N), seed=1):
    return torch.from_numpy(normal(shape, seed=seed)).to(device, getattr(torch, type))


def logits(device, type="float32", shape=(ROWS, N), seed=0):
    return values(device, type, shape, seed).requires_grad_()


def labels_on(device, rows=ROWS):
    return torch.arange(rows, device=device)


def their_loss(x, labels, **options):
    return functional.cross_entropy(x, labels, reduction="none", **options)


def with_gradient(function, x):
    y = function(x)
    dy = values(x.device, shape=tuple(y.shape)).to(y.dtype)
    return y.detach().clone(), torch.autograd.grad(y, x, dy)[0].clone()


def assert_agree(ours, theirs, x, tolerance=1e-4):
    found, expected = with_gradient(ours, x), with_gradient(theirs, x)
    assert_close(found, expected, rtol=tolerance, atol=tolerance)


def ours_in_a_model(x, labels):
    hidden = 5 * sl.softmax(x.sin()) + sl.log_softmax(x)
    return sl.cross_entropy(hidden, labels)


def theirs_in_a_model(x, labels):
    return their_loss(5 * x.sin().softmax(-1) + x.log_softmax(-1), labels)


# Gradients


@pytest.mark.parametrize(
    ("name", "axis", "beta"),
    [
        ("softmax", -1, 1),
        ("softmax", None, 1),
        ("log_softmax", -1, 1),
        ("log_softmax", 0, -0.5),
    ],
)
def test_softmax_has_pytorchs_gradient(device, name, axis, beta):
    def theirs(x):
        scaled = beta * (x.flatten() if axis is None else x)
        return getattr(torch, name)(scaled, axis or 0).reshape(x.shape)

    ours = getattr(sl, name)
    assert_agree(lambda x: ours(x, axis, beta=beta), theirs, logits(device))


@pytest.mark.parametrize(("shape", "options"), [((ROWS, N), {}), ((2, N, 3), SMOOTH)])
def test_the_loss_has_pytorchs_gradient(device, shape, options):
    labels = labels_on(device).reshape(shape[0], *shape[2:])
    assert_agree(
        lambda x: sl.cross_entropy(x, labels, 1, **options),
        lambda x: their_loss(x, labels, **options),
        logits(device, shape=shape),
    )


def test_gradcheck(device):
    x, labels = logits(device, "float64", (4, 5)), labels_on(device, 4)
    for function in sl.softmax, sl.log_softmax:
        assert torch.autograd.gradcheck(function, x)
    assert torch.autograd.gradcheck(lambda x: sl.cross_entropy(x, labels, **SMOOTH), x)


@pytest.mark.parametrize("function", [sl.softmax, sl.log_softmax])
@pytest.mark.parametrize("axis", [0, None])
def test_softmax_has_a_second_derivative(function, axis):
    x = logits("cpu", "float64", (3, 4))
    assert torch.autograd.gradgradcheck(lambda x: function(x, axis, beta=-0.5), x)


def test_the_loss_refuses_a_second_derivative():
    x = logits("cpu")
    loss = sl.cross_entropy(x, labels_on("cpu")).sum()
    (dx,) = torch.autograd.grad(loss, x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        (loss + dx.square().sum()).backward()


def test_the_logits_stay_and_backward_runs_twice(device):
    x, labels, saved = logits(device), labels_on(device), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda a: saved.append(a.data_ptr()) or a, lambda a: a
    ):
        loss = sl.cross_entropy(x, labels).sum()  # so dloss has a stride of 0
    assert saved == [x.data_ptr(), labels.data_ptr()]
    first, second = (torch.autograd.grad(loss, x, retain_graph=True) for _ in range(2))
    assert torch.equal(first[0], second[0]) and torch.equal(x, values(device, seed=0))
    assert_close(first, torch.autograd.grad(their_loss(x, labels).sum(), x))


def test_autograd_keeps_the_gradient_without_copying_it(device):
    for rows in ROWS, ROWS, ROWS + 1:  # the second call is replayed
        x, made = logits(device, shape=(rows, N)), []
        x.register_hook(lambda dx, made=made: made.append(dx.data_ptr()))
        sl.cross_entropy(x, labels_on(device, rows)).mean().backward()
        assert made == [x.grad.data_ptr()]


@pytest.mark.parametrize("function", [sl.softmax, sl.log_softmax])
@pytest.mark.parametrize("fill", ["zero", "uniform"])
def test_a_filled_row_has_no_gradient(function, fill):
    x = values("cpu")
    x[1] = x[2, ::2] = -torch.inf
    _, dx = with_gradient(lambda x: function(x, masked_rows=fill), x.requires_grad_())
    _, usual = with_gradient(function, x)
    assert not dx[1].any()
    assert_close(dx[2:], usual[2:])


@pytest.mark.parametrize("dtype", [torch.float32, np.float32, "float32"])
def test_a_widened_result_gives_a_narrow_gradient(compiled, dtype):
    def ours(x):
        return sl.softmax(x, dtype=dtype)

    for function in ours, compiled(ours):
        x = logits("cpu", "bfloat16")
        assert_agree(function, lambda x: x.float().softmax(-1), x, 0.01)


def test_a_kernel_keeps_its_settings(compiled):
    x = values("cpu", shape=(2, 5))
    small = sl.kernel("numba/shared", block=2, device="simulator")
    expected = sl.softmax(x, kernel=small)
    assert torch.equal(compiled(lambda x: sl.softmax(x, kernel=small))(x), expected)
    x.requires_grad_()
    assert_agree(lambda x: sl.softmax(x, kernel=small), lambda x: x.softmax(-1), x)
    labels = labels_on("cpu")
    for kernel in "cpu/tuned", sl.kernel("cpu/tuned"):
        assert_agree(
            compiled(lambda x, k=kernel: sl.cross_entropy(x, labels, kernel=k)),
            lambda x: their_loss(x, labels),
            logits("cpu"),
        )


def test_a_kernel_without_a_backward_pass_says_so():
    x = logits("cpu", shape=(2, 5))
    with pytest.raises(ValueError, match="does not take softmax_backward"):
        sl.softmax(x, kernel="numba/naive").sum().backward()
    with pytest.raises(ValueError, match="does not take cross_entropy under autograd"):
        sl.cross_entropy(x, torch.zeros(2, dtype=torch.long), kernel="numba/shared")
    mine = own.kernel(sl.kernel("numba/naive").source, like="numba/naive")
    with pytest.raises(ValueError, match="lesson 14"):
        sl.softmax(x, kernel=mine)


def test_bad_arguments_raise_as_they_do_without_grad():
    x, labels = logits("cpu"), labels_on("cpu")
    for error, words, call in [
        (np.exceptions.AxisError, "axis", lambda: sl.softmax(x, 2)),
        (TypeError, "axis", lambda: sl.softmax(x, 1.0)),
        (TypeError, "beta", lambda: sl.softmax(x, beta=torch.tensor(2.0))),
        (ValueError, "dtype", lambda: sl.softmax(x, dtype=torch.float16)),
        (ValueError, "masked_rows", lambda: sl.softmax(x, masked_rows=0)),
        (ValueError, "nearest", lambda: sl.softmax(x, kernel="cpu/tunned")),
        (ValueError, "same kind", lambda: sl.cross_entropy(x, labels.tolist())),
        (ValueError, "one is 40", lambda: sl.cross_entropy(x, labels * 10)),
        (ValueError, "shape", lambda: sl.cross_entropy(x, labels[1:])),
        (TypeError, "integers", lambda: sl.cross_entropy(x, labels.float())),
    ]:
        with pytest.raises(error, match=words):
            call()


# Writing in place, and calls that record nothing


@pytest.mark.parametrize("which", ["input", "output"])
def test_writing_is_refused_while_autograd_records(which):
    x, out, labels = values("cpu"), torch.zeros(ROWS, N), labels_on("cpu")
    calls = [
        lambda: sl.softmax(x, out=out),
        lambda: sl.softmax_backward(values("cpu"), x, out=out),
        lambda: sl.cross_entropy(x, labels, grad=out),
    ]
    for call in calls:
        call()  # a call that is remembered must be refused too
    (x if which == "input" else out).requires_grad_()
    for call in calls:
        version = out._version
        with pytest.raises(RuntimeError, match="automatic differentiation"):
            call()
        assert out._version == version
        with torch.no_grad():
            call()
        assert out._version > version


def test_no_grad_takes_a_tensor_that_requires_grad():
    x = torch.complex(values("cpu"), values("cpu")).imag.requires_grad_()
    negated = torch.complex(values("cpu"), values("cpu")).conj().imag
    with torch.no_grad():
        for each in x, x, negated:  # the last must not pass for a repeat of the others
            y = sl.softmax(each)
            assert not y.requires_grad
            assert_close(y, each.softmax(-1))


def test_plain_tensors_do_not_load_the_ops_until_they_are_compiled():
    code = """if True:
        import sys, torch, softmax_lab as sl
        x = torch.randn(3, 5)
        y = sl.softmax(x)
        assert "softmax_lab.call.autograd" not in sys.modules
        f = torch.compile(lambda x: sl.softmax(x), fullgraph=True, backend="aot_eager")
        assert torch.equal(f(x), y)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


# PyTorch's other transformations


def test_forward_mode_is_refused():
    x, tangent = values("cpu"), values("cpu", seed=2)
    y = sl.softmax(leaf := logits("cpu"))
    loss = sl.cross_entropy(leaf, torch.zeros(ROWS, dtype=torch.int64))
    sl.softmax(x)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(sl.softmax, (x,), (tangent,))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, tangent)
        with pytest.raises(NotImplementedError, match="forward-mode"):
            sl.softmax(dual)
        with pytest.raises(NotImplementedError, match="forward-mode"):
            torch.autograd.grad(y, leaf, dual)
        with pytest.raises(NotImplementedError, match="forward-mode"):
            torch.autograd.grad(loss, leaf, dual[:, 0])


def test_the_ops_outlive_a_reload_of_their_module():
    def gradient():
        return torch.autograd.grad(sl.softmax(leaf := logits("cpu"))[0, 0], leaf)[0]

    before = gradient()
    importlib.reload(sys.modules["softmax_lab.call.autograd"])
    gc.collect()
    assert torch.equal(gradient(), before)


def test_vmap_is_refused():
    for x in values("cpu"), logits("cpu"):
        with pytest.raises(TypeError, match="whole batch"):
            torch.vmap(sl.softmax)(x)


def test_torch_func_grad_is_right_or_refused():
    x = values("cpu")
    try:
        dx = torch.func.grad(lambda x: sl.softmax(x).square().sum())(x)
    except RuntimeError as error:
        assert "functorch transforms" in str(error)
    else:
        assert_close(dx, torch.func.grad(lambda x: x.softmax(-1).square().sum())(x))


def test_opcheck(device):
    x, labels, usual = logits(device), labels_on(device), (1, None, None)
    y = sl.softmax(x).detach().requires_grad_()  # this registers the ops
    ops, dloss = torch.ops.softmax_lab, values(device, shape=(ROWS,))
    for op, *args in [
        (ops.softmax, x, *usual, False, 1.0, "nan"),
        (ops.softmax_backward, y, x, *usual, False, 1.0),
        (ops.cross_entropy, x.detach(), labels, *usual, -100, 0.0),
        (ops.cross_entropy_forward, x, labels, *usual, -100, 0.0),
        (ops.cross_entropy_backward, x.detach(), labels, dloss, *usual, -100, 0.0),
    ]:
        torch.library.opcheck(op.default, tuple(args))


@pytest.mark.parametrize(
    "x",
    [
        lambda x: x.t(),
        lambda x: x[::2, 1:],
        lambda x: x[:1].expand(3, -1),
        lambda x: x.long(),
        lambda x: x[:0],
        lambda x: x[0, 0],
    ],
)
def test_the_traced_result_is_laid_out_as_the_real_one(x):
    sl.softmax(logits("cpu"))
    args = x(values("cpu")), -1, None, None, False, 1.0, "nan"
    op = torch.ops.softmax_lab.softmax.default
    torch.library.opcheck(op, args, test_utils="test_faketensor")


def test_autocast_gives_pytorchs_types(device, compiled):
    x, labels = logits(device, "bfloat16"), labels_on(device)

    def ours(x):
        return sl.softmax(x), sl.cross_entropy(x, labels)

    with torch.autocast(device, torch.bfloat16):
        types = [x.softmax(-1).dtype, their_loss(x, labels).dtype]
        for results in ours(x.detach()), ours(x), compiled(ours)(x):
            assert [each.dtype for each in results] == types
        y, loss = ours(x)
    (y.square().sum() + loss.sum()).backward()
    wide = x.detach().float().requires_grad_()
    (wide.softmax(-1).square().sum() + their_loss(wide, labels).sum()).backward()
    assert x.grad.dtype == torch.bfloat16
    assert_close(x.grad.float(), wide.grad, rtol=0.02, atol=0.02)


# torch.compile


def test_one_graph_for_changing_shapes(device, compiled):
    function = compiled(ours_in_a_model)
    for rows in ROWS, ROWS + 1, ROWS + 2:  # from the second on, the shape is symbolic
        x, labels = logits(device, shape=(rows, N)), labels_on(device, rows)
        assert_agree(
            lambda x, labels=labels: function(x, labels),
            lambda x, labels=labels: theirs_in_a_model(x, labels),
            x,
        )


def test_options_that_change_between_compiled_calls(compiled):
    x, labels = logits("cpu"), labels_on("cpu")

    def ours(x, axis, beta, ignored):
        hidden = sl.log_softmax(x, axis, beta=beta, masked_rows="zero")
        return sl.cross_entropy(
            hidden, labels, ignore_index=ignored, label_smoothing=beta
        )

    function = compiled(ours)
    for options in (0, 0.5, 1), (1, 0.25, 2), (-2, 0.125, 3):
        assert_agree(
            lambda x, o=options: function(x, *o), lambda x, o=options: ours(x, *o), x
        )


def test_compiled_calls_that_need_no_gradient(device, compiled):
    def step(x, dy, out, labels):
        sl.softmax_backward(sl.softmax(x), dy, out=out)
        return sl.cross_entropy(x, labels, grad=x)

    found, expected = (
        [values(device, seed=seed) for seed in range(3)] + [labels_on(device)]
        for _ in range(2)
    )
    assert_close(compiled(step)(*found), step(*expected))
    assert_close(found, expected)


def test_the_backward_pass_compiles_with_a_gradient(compiled):
    def step(x):
        return sl.softmax_backward(sl.softmax(x), x)

    assert_agree(compiled(step), step, logits("cpu"))


# On a card alone


@on_a_card
def test_generated_code_with_cuda_graphs(compiled, monkeypatch):
    monkeypatch.setattr("torch._inductor.config.compile_threads", 1)  # it starts sooner
    function = compiled(ours_in_a_model, "inductor", mode="reduce-overhead")
    labels, counters = labels_on("cuda"), torch._dynamo.utils.counters["inductor"]
    skips = counters["cudagraph_skips"]
    for seed in range(4):  # it warms up, records, and then replays
        torch.compiler.cudagraph_mark_step_begin()
        assert_agree(
            lambda x: function(x, labels),
            lambda x: theirs_in_a_model(x, labels),
            logits("cuda", seed=seed),
        )
    assert counters["cudagraph_skips"] == skips


@on_a_card
def test_both_passes_in_a_cuda_graph():
    x, labels, side = logits("cuda"), labels_on("cuda"), torch.cuda.Stream()

    def step(model):
        loss = model(x, labels)
        return loss.detach(), torch.autograd.grad(loss.mean(), x)[0]

    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # the kernels are compiled before the capture
        step(ours_in_a_model)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=side):
        found = step(ours_in_a_model)
    for seed in 1, 2:
        x.detach().copy_(values("cuda", seed=seed))
        labels.add_(seed)
        graph.replay()
        assert_close(found, step(theirs_in_a_model), rtol=1e-4, atol=1e-4)


@on_a_card
def test_the_loss_takes_no_memory_beyond_the_gradient():
    x = torch.zeros(2048, 50257, dtype=torch.bfloat16, device="cuda").requires_grad_()
    labels = labels_on("cuda", len(x))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.autocast("cuda", torch.bfloat16):
        loss = sl.cross_entropy(x, labels).mean()
    loss.backward()
    assert torch.cuda.max_memory_allocated() - before <= 1.01 * x.nbytes
    assert loss.item() == pytest.approx(np.log(50257), 1e-5)


def test_common_mistakes_are_named():
    x, labels = logits("cpu"), torch.zeros(ROWS, dtype=torch.int64)
    with pytest.raises(TypeError, match="A kernel's name is text"):
        sl.softmax(x, kernel=lambda x: x)
    with pytest.raises(TypeError, match="labels must hold integers"):
        sl.cross_entropy(labels, x)
    with pytest.raises(ValueError, match="axis= that of the classes"):
        sl.cross_entropy(x[..., None].expand(ROWS, N, 3), labels[:, None].expand(-1, 3))
