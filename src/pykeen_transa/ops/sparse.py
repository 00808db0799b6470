"""Steps that change only the rows of a table which a row-sparse gradient names."""

from typing import Any

import torch
from torch import Tensor

from .dispatch import Backend, choose_backend
lazy from .backends.numba import rows as kernels


def with_distinct_rows(gradient: Tensor) -> Tensor:
    """Coalesce a gradient on the CPU. Autograd forgets that ours already are, and checking is cheaper than sorting."""
    rows = gradient._indices().numpy()[0]
    return gradient._coalesced_(True) if (rows[1:] > rows[:-1]).all() else gradient.coalesce()


def touched_rows(gradient: Tensor) -> Tensor | None:
    """Return the rows that a step on this gradient changes, or None for all. Off the CPU, a row may come twice."""
    if not gradient.is_sparse:
        return None
    return (with_distinct_rows(gradient) if gradient.is_cpu else gradient)._indices()[0]


class Adagrad(torch.optim.Adagrad):
    """Torch's Adagrad, with a kernel for the sparse steps of a large graph. The arithmetic and the state are the same.

    The name must stay, as PyKEEN's checkpoints hash the optimizer's repr.
    """

    def _init_group(self, group: dict[str, Any], *arguments: Any) -> Any:
        """Step the tables that the kernel takes. Here `step` collects a group's parameters, so it gets the rest."""
        num_entities = max((len(table) for table in group["params"] if table.ndim == 2), default=0)
        rest = []
        for parameter in group["params"]:
            if self._kernel_takes(parameter, group, num_entities):
                self._step_rows(parameter, group)
            else:
                rest.append(parameter)
        return super()._init_group(group | {"params": rest}, *arguments)

    def _kernel_takes(self, parameter: Tensor, group: dict[str, Any], num_entities: int) -> bool:
        if parameter.grad is None or not parameter.grad.is_sparse or group["weight_decay"]:
            return False
        squares = self.state[parameter].get("sum")
        return squares is not None and all(_kernels_can_change(each, num_entities) for each in (parameter, squares))

    def _step_rows(self, table: Any, group: dict[str, Any]) -> None:
        state = self.state[table]
        rate = float(group["lr"] / (1 + state["step"].item() * group["lr_decay"]))
        state["step"] += 1
        rate = -rate if group["maximize"] else rate
        kernels.adagrad_(table, state["sum"], with_distinct_rows(table.grad), rate, group["eps"])


def _kernels_can_change(table: Tensor, num_entities: int) -> bool:
    # A kernel would be handed a contiguous copy of any other table, and change that.
    return table.ndim == 2 and table.is_contiguous() and choose_backend(table, num_entities) is Backend.NUMBA
