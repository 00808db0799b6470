"""Where TransA keeps its vectors and matrices."""

from typing import Any

import torch
from pykeen.nn import Embedding, Representation
from pykeen.nn.init import xavier_uniform_norm_
from pykeen.regularizers import PowerSumRegularizer
from pykeen.typing import Constrainer, Initializer
from torch import Tensor
from torch.nn import functional

from ..core.mirrors import mirror_
from ..core.update import MetricRule
from ..ops.dispatch import torch_is_recording
from ..ops.sparse import touched_rows
from .memory import require_room_for_matrices


class DimensionError(ValueError, RuntimeError):
    """The dimension is too small for another option. As a `RuntimeError`, it fails a trial of HPO, not the study."""


class InPlaceEmbedding(Embedding):
    """An embedding that is constrained in place and, if sparse, only in the rows that a step touched."""

    def __init__(self, *, sparse: bool, mirrors: int = 0, **kwargs: Any) -> None:
        super().__init__(unique=False, **kwargs)
        self._embeddings.sparse = sparse
        self.mirrors = mirrors

    @property
    def weight(self) -> torch.nn.Parameter:
        """The (rows, d) parameter."""
        return self._embeddings.weight  # type: ignore[return-value]

    @property
    def device(self) -> torch.device:
        """Where the table lives. PyKEEN asks at each look-up, and would walk all modules to find out."""
        return self.weight.device

    def _get_name(self) -> str:
        return "Table"  # The name in the repr, which PyKEEN's checkpoints hash.

    def extra_repr(self) -> str:
        text = f"constrainer={_name_of(self.constrainer)}"
        return text if self.normalizer is None else f"{text}, normalizer={_name_of(self.normalizer)}"

    def reset_parameters(self) -> None:
        table = self.weight.data
        # A pretrained initializer hands over its own tensor, in any dtype and layout. Training must not overwrite it,
        # and a loaded model answers from the table's own memory.
        super().reset_parameters()
        self.weight.data = table.copy_(self.weight.data)
        self.weight.grad = None

    def _plain_forward(self, indices: Tensor | None = None) -> Tensor:
        if indices is None or self._embeddings.sparse or self.is_complex:
            return super()._plain_forward(indices)
        # The backward pass of `nn.Embedding` adds one row at a time, and takes several times as long.
        return self.weight.index_select(0, indices.to(self.device).flatten()).view(*indices.shape, *self.shape)

    def regularize(self, ids: Tensor) -> None:
        """Feed the regularizer, if there is one, as looking up these rows would."""
        regularizer = self.regularizer
        if regularizer is None or not ids.numel():
            return
        # Counting the distinct rows would make an accelerator wait.
        can_count = self.weight.is_cpu and not torch_is_recording()
        if can_count and type(regularizer) is PowerSumRegularizer and regularizer.dim == -1:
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
        rows = None if gradient is None else touched_rows(gradient)
        if self.mirrors:
            _apply_(mirror_, data[:, : 2 * self.mirrors], rows)
        if self.constrainer is functional.normalize and rows is None:
            functional.normalize(data, out=data)  # This spares a copy of the table.
        elif self.constrainer is not None:
            _apply_(self.constrainer, data, rows)


#: The name under which pickles of the first release look for it.
Table = InPlaceEmbedding


def is_plain_table(representation: torch.nn.Module) -> bool:
    """Say whether a representation's vectors are just the rows of its `weight`, which the kernels can read."""
    if type(representation) is not InPlaceEmbedding:
        return False
    return representation.normalizer is None and representation.dropout is None


@torch.no_grad()
def vectors_of(representation: Representation, ids: Tensor | None = None) -> Tensor:
    """Return some or all of a representation's vectors as they are outside training, so without dropout."""
    in_training = [module for module in representation.modules() if module.training]
    representation.eval()
    try:
        return representation(ids).detach()
    finally:
        for module in in_training:
            module.training = True


def _name_of(function: object) -> str:
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__)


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

    def __init__(self, max_id: int, dim: int, rule: MetricRule, initializer: Initializer | str | None = None) -> None:
        super().__init__(max_id=max_id, shape=(dim, dim), unique=False)
        if initializer is not None and not callable(initializer):
            raise ValueError(f"metric_initializer must be a function, but got {initializer!r}. See also metric_start.")
        if 2 * rule.mirrors > dim:
            raise DimensionError(f"metric_mirrors={rule.mirrors} needs an embedding_dim of at least {2 * rule.mirrors}")
        self.rule, self.initializer = rule, initializer
        if rule.form == "full":
            # The matrices, the outer products, any moments, and what is read back from a checkpoint.
            require_room_for_matrices(max_id, dim, copies=7 if rule.update == "step" else 3, like=torch.empty(0))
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
