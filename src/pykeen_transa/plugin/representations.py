"""Where TransA keeps its vectors and matrices."""

from typing import Any

import psutil
import torch
from pykeen.nn import Embedding, Representation
from torch import Tensor
from torch.nn import functional

from ..core.update import MetricRule


class Table(Embedding):
    """An embedding that is constrained in place and, if sparse, only in the rows that a step touched."""

    def __init__(self, *, sparse: bool, **kwargs: Any) -> None:
        super().__init__(unique=False, **kwargs)
        self._embeddings.sparse = sparse

    @property
    def weight(self) -> torch.nn.Parameter:
        """The (rows, d) parameter."""
        return self._embeddings.weight  # type: ignore[return-value]

    def extra_repr(self) -> str:
        function = getattr(self.constrainer, "func", self.constrainer)
        return f"constrainer={getattr(function, '__name__', type(function).__name__)}"

    def reset_parameters(self) -> None:
        super().reset_parameters()
        # A pretrained initializer hands over its own tensor, which training would then overwrite.
        self.weight.data = self.weight.data.clone()
        self.weight.grad = None

    def post_parameter_update(self) -> None:
        if self.constrainer is None:
            return
        data, gradient = self.weight.data, self.weight.grad
        if gradient is not None and gradient.is_sparse:
            rows = gradient._indices()[0]
            data.index_copy_(0, rows, self._constrain(data.index_select(0, rows)))
        else:
            data.copy_(self._constrain(data))

    def _constrain(self, rows: Tensor) -> Tensor:
        if self.constrainer is functional.normalize:
            return functional.normalize(rows, out=rows)
        return self.constrainer(rows)  # type: ignore[misc]


class Metric(Representation):
    """The matrices W_r. As a buffer they are saved and restored with the model, but no optimizer sees them."""

    matrices: Tensor

    def __init__(self, max_id: int, dim: int, rule: MetricRule) -> None:
        super().__init__(max_id=max_id, shape=(dim, dim), unique=False)
        self.rule = rule
        _check_memory(max_id, dim)
        self.register_buffer("matrices", torch.empty(max_id, dim, dim))

    def extra_repr(self) -> str:
        return f"{self.max_id}, {self.shape}, {self.rule}"

    def reset_parameters(self) -> None:
        self.matrices.copy_(self.rule.starting_matrix(self.matrices))

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        return self.matrices if indices is None else self.matrices[indices.to(self.matrices.device)]


def _check_memory(relations: int, dim: int) -> None:
    size = relations * dim * dim * torch.get_default_dtype().itemsize
    # The matrices, the epoch's sums, and the copy that is read back from a checkpoint.
    needed, available = 3 * size, psutil.virtual_memory().available
    if needed > available:
        raise MemoryError(
            f"TransA keeps a matrix per relation: {relations:,} x {dim:,} x {dim:,} numbers take {size / 1e9:,.1f} GB, "
            f"and training needs {needed / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB are available. "
            f"Lower embedding_dim to {int(dim * (available / needed) ** 0.5):,} or less."
        )
