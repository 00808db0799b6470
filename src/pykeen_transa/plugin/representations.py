"""Where TransA keeps its vectors and matrices."""

from typing import Any

import psutil
import torch
from pykeen.nn import Embedding, Representation
from pykeen.nn.init import xavier_uniform_norm_
from pykeen.regularizers import PowerSumRegularizer
from pykeen.typing import Constrainer
from torch import Tensor
from torch.nn import functional

from ..core.mirrors import mirror_
from ..core.update import MetricRule
from ..ops.backends import numba as kernels
from ..ops.sparse import with_distinct_rows


class Table(Embedding):
    """An embedding that is constrained in place and, if sparse, only in the rows that a step touched."""

    def __init__(self, *, sparse: bool, mirrors: int = 0, **kwargs: Any) -> None:
        super().__init__(unique=False, **kwargs)
        self._embeddings.sparse = sparse
        self.mirrors = mirrors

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

    def regularize(self, ids: Tensor) -> None:
        """Feed the regularizer, if there is one, as looking up these rows would."""
        regularizer = self.regularizer
        if regularizer is None or not ids.numel():
            return
        if type(regularizer) is PowerSumRegularizer and regularizer.dim == -1:
            # The paper's: a mean over rows. Scaling the distinct rows by their counts gives it for far less.
            rows, counts = ids.unique(return_counts=True)
            scale = (counts * (len(rows) / ids.numel())) ** (1 / regularizer.p)
            regularizer.update(self._plain_forward(rows) * scale[:, None].to(self.weight))
        else:
            regularizer.update(self._plain_forward(ids))

    def post_parameter_update(self) -> None:
        if self.constrainer is None and not self.mirrors:
            return
        data, gradient = self.weight.data, self.weight.grad
        rows = None if gradient is None or not gradient.is_sparse else with_distinct_rows(gradient).indices()[0]
        if self.mirrors:
            _apply_(mirror_, data[:, : 2 * self.mirrors], rows)
        # Without a gradient this is the model's construction, which should not wait for a kernel.
        if self.constrainer is functional.normalize and gradient is not None and kernels.suit(data):
            from ..ops.backends.numba.rows import normalize_

            normalize_(data, torch.arange(len(data)) if rows is None else rows)
        elif self.constrainer is not None:
            _apply_(self.constrainer, data, rows)


def _apply_(constrainer: Constrainer, data: Tensor, rows: Tensor | None) -> None:
    if rows is None:
        data.copy_(constrainer(data))
    else:
        data.index_copy_(0, rows, constrainer(data.index_select(0, rows)))


def start_translations(table: Tensor, mirrors: int) -> Tensor:
    """Initialize relation vectors as TransE does, but with the mirrored dimensions around 1."""
    table = xavier_uniform_norm_(table)
    # From around 0, the other dimensions grow first to escape the self-loops, and the symmetry is lost.
    table.data[:, : 2 * mirrors] += 1
    return table


class Metric(Representation):
    """The matrices W_r. As a buffer they are saved and restored with the model, but no optimizer sees them."""

    #: (relations, d, d), or for the diagonal form (relations, d).
    matrices: Tensor
    #: Under the "step" rule only: its running means, and its number of steps.
    moments: Tensor
    steps: Tensor

    def __init__(self, max_id: int, dim: int, rule: MetricRule, initializer: Any = None) -> None:
        super().__init__(max_id=max_id, shape=(dim, dim), unique=False)
        if initializer is not None and not callable(initializer):
            raise ValueError(f"metric_initializer must be a function, but got {initializer!r}. See also metric_start.")
        if 2 * rule.mirrors > dim:
            raise ValueError(f"metric_mirrors={rule.mirrors} needs an embedding_dim of at least {2 * rule.mirrors}")
        self.rule, self.initializer = rule, initializer
        if rule.form == "full":
            _check_memory(max_id, dim, copies=7 if rule.update == "step" else 3)
        stored = (max_id, dim, dim) if rule.form == "full" else (max_id, dim)
        self.register_buffer("matrices", torch.empty(stored))
        if rule.update == "step":
            self.register_buffer("moments", torch.zeros(2, *stored))
            self.register_buffer("steps", torch.zeros((), dtype=torch.long))

    def extra_repr(self) -> str:
        return f"{self.max_id}, {self.shape}, {self.rule}"

    def reset_parameters(self) -> None:
        self.matrices.copy_(self.rule.starting_matrix(self.matrices))
        if self.rule.update == "step":
            self.moments.zero_()
            self.steps.zero_()
        if self.initializer is not None:
            matrices = self.matrices.copy_(self.initializer(self.matrices))
            usable = matrices.isfinite().all() and matrices.min() >= 0 and matrices.flatten(1).amax(dim=1).min() > 0
            symmetric = self.rule.form == "diagonal" or torch.equal(matrices, matrices.mT)
            if not (usable and symmetric):
                raise ValueError("metric_initializer must give symmetric, non-negative, finite and non-zero matrices")

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        stored = self.matrices if indices is None else self.matrices[indices.to(self.matrices.device)]
        return stored if self.rule.form == "full" else stored.diag_embed()


def _check_memory(relations: int, dim: int, copies: int) -> None:
    size = relations * dim * dim * torch.get_default_dtype().itemsize
    # The matrices, the sums, any moments, and what is read back from a checkpoint.
    needed, available = copies * size, psutil.virtual_memory().available
    if needed > available:
        raise MemoryError(
            f"TransA keeps a matrix per relation: {relations:,} x {dim:,} x {dim:,} numbers take {size / 1e9:,.1f} GB, "
            f"and training needs {needed / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB are available. "
            f"Lower embedding_dim to {int(dim * (available / needed) ** 0.5):,} or less, or set metric_form='diagonal'."
        )
