"""The mean loss and its backward pass, as a training step runs them."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

import softmax_lab as sl

from .with_torch import for_each_shape


class Step:
    """A call gives the gradient, and each row's loss as it was found beforehand."""

    def __init__(self, mean_loss: Callable, x: Any, labels: Any, losses: Any) -> None:
        self.mean_loss, self.labels, self.losses = mean_loss, labels, losses
        self.x = x.detach().requires_grad_()
        mean = mean_loss(self.x, labels).detach()
        if not torch.isclose(mean.float(), losses.mean(), rtol=0.02):
            raise ValueError("Its mean loss is wrong, so it was not timed.")
        # The work is the same for any seed. This one gives the gradient of the sum,
        # which is what the benchmark checks.
        self.seed = torch.full_like(mean, labels.numel())
        self()  # compiling has its own memory, which must not count
        self.peak_bytes = _peak_bytes(self) if x.is_cuda else 0

    def __call__(self) -> tuple[Any, Any]:
        mean = self.mean_loss(self.x, self.labels)
        # Waking autograd's own thread can take longer than the card does. In a model
        # that happens once a step, and not for the loss alone.
        with torch.autograd.set_multithreading_enabled(False):
            return torch.autograd.grad(mean, self.x, self.seed)[0], self.losses


def bind(name: str, x: Any, labels: Any, **_: Any) -> Step:
    """`name` is "torch", "torch.compile", or that of the default kernel for x."""
    if not name.startswith("torch"):
        return Step(_our_loss, x, labels, sl.cross_entropy(x, labels, 1))
    losses = functional.cross_entropy(x.float(), labels, reduction="none")
    mean_loss = _their_loss if name == "torch" else for_each_shape(_their_loss)
    return Step(mean_loss, x, labels, losses)


def _our_loss(x: Any, labels: Any) -> Any:
    return sl.cross_entropy(x, labels, 1).mean()


def _their_loss(x: Any, labels: Any) -> Any:
    return functional.cross_entropy(x, labels)


def _peak_bytes(call: Callable) -> int:
    """The most that a call allocates, from PyTorch's pool and from CuPy's together."""
    pool = sys.modules["cupy"].get_default_memory_pool()
    torch.cuda.empty_cache()
    pool.free_all_blocks()
    before = torch.cuda.memory_allocated() + pool.total_bytes()
    torch.cuda.reset_peak_memory_stats()
    call()
    return torch.cuda.max_memory_allocated() + pool.total_bytes() - before
