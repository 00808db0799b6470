"""TransA as one would write it in plain torch: a matrix gathered per triple, and W's gradient from autograd."""

from typing import Any

import torch
from pykeen.models import ERModel
from pykeen.nn import Interaction
from torch import Tensor

from pykeen_transa.core.formula import distance, to_scores


class _PlainInteraction(Interaction):
    relation_shape = ("d", "dd")

    def forward(self, h: Tensor, r: tuple[Tensor, Tensor], t: Tensor) -> Tensor:
        return to_scores(distance(h + r[0] - t, r[1]), power_norm=False)


class PlainTransA(ERModel):
    """For timing only. It sums dLoss/dW as ours does, and is spared the update itself."""

    def __init__(self, *, embedding_dim: int, **kwargs: Any) -> None:
        identity = torch.eye(embedding_dim)
        super().__init__(
            interaction=_PlainInteraction,
            entity_representations_kwargs={"shape": embedding_dim, "constrainer": "normalize"},
            relation_representations_kwargs=[
                {"shape": embedding_dim},
                {"shape": identity.shape, "initializer": lambda matrices: matrices.copy_(identity)},
            ],
            **kwargs,
        )

    def get_grad_params(self) -> list[Tensor]:
        """Keep W from the optimizer, so that its gradient adds up over the epoch."""
        return list(self.parameters())[:-1]
