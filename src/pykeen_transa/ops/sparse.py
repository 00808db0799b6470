"""Steps on row-sparse gradients."""

from weakref import WeakSet

import torch
from torch import Tensor
from torch.optim import Adagrad, Optimizer

from .backends import numba as kernels

_sped_up: WeakSet[Optimizer] = WeakSet()


def with_distinct_rows(gradient: Tensor) -> Tensor:
    """Coalesce a sparse gradient. Autograd forgets that ours already are, and checking is cheaper than sorting."""
    rows = gradient._indices()[0]
    return gradient._coalesced_(True) if (rows[1:] > rows[:-1]).all() else gradient.coalesce()


def speed_up_adagrad(optimizer: Optimizer) -> None:
    """Let a kernel take plain Adagrad's step for a large graph. Any other optimizer is left alone.

    The arithmetic and the state stay torch's, whose dozen sparse operations take as long as the rest of a step.
    """
    if type(optimizer) is not Adagrad or optimizer in _sped_up:
        return
    _sped_up.add(optimizer)
    hidden: dict[Tensor, Tensor] = {}

    @torch.no_grad()
    def step_tables(optimizer: Optimizer, *_: object) -> None:
        for group in optimizer.param_groups:
            tables = [table for table in group["params"] if table.grad is not None and table.grad.is_sparse]
            if group["weight_decay"] or not any(map(kernels.suit, tables)):
                continue
            from .backends.numba.rows import adagrad_

            for table in tables:
                state, gradient = optimizer.state[table], with_distinct_rows(table.grad)
                rate = float(group["lr"] / (1 + state["step"].item() * group["lr_decay"]))
                state["step"] += 1
                adagrad_(table, state["sum"], gradient, -rate if group["maximize"] else rate, group["eps"])
                hidden[table], table.grad = gradient, None

    def restore_gradients(*_: object) -> None:
        while hidden:
            table, gradient = hidden.popitem()
            table.grad = gradient

    optimizer.register_step_pre_hook(step_tables)
    optimizer.register_step_post_hook(restore_gradients)
