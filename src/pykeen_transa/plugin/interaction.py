"""TransA's interaction function."""

from docdata import parse_docdata
from pykeen.nn.modules import Interaction, interaction_resolver
from torch import Tensor

from ..core.formula import distance, to_scores


@parse_docdata
class TransAInteraction(Interaction[Tensor, tuple[Tensor, Tensor], Tensor]):
    r"""The TransA interaction: :math:`-\sqrt{a^T W_r a}`, with :math:`a = |h + r - t|` element-wise.

    It scores with any matrix on any device. To train, use :class:`TransA`, which sets the matrices.

    ---
    name: TransA
    citation:
        author: Xiao
        year: 2015
        link: https://arxiv.org/abs/1509.05490
    """

    relation_shape = ("d", "dd")
    #: Whether the last training pass would hand the optimizer a gradient for the matrices.
    _matrices_learn = False

    def __init__(self, power_norm: bool = False) -> None:
        """Set up the interaction.

        :param power_norm: Whether to leave out the root, as the paper does.
        """
        super().__init__()
        self.power_norm = power_norm

    @property
    def dimensions(self) -> set[str]:
        """The names of the sizes. PyKEEN would take "dd" for one."""
        return {"d"}

    def extra_repr(self) -> str:
        return f"power_norm={self.power_norm}"

    def forward(self, h: Tensor, r: tuple[Tensor, Tensor], t: Tensor) -> Tensor:
        """Score triples whose batch dimensions broadcast.

        :param h: The heads, of shape ``(*batch, d)``.
        :param r: The translations ``(*batch, d)`` and the matrices ``(*batch, d, d)``.
        :param t: The tails, of shape ``(*batch, d)``.
        :returns: The scores, of shape ``batch``.
        """
        translation, matrix = r
        scores = to_scores(distance(h + translation - t, matrix), self.power_norm)
        if self.training and scores.requires_grad:
            self._matrices_learn = matrix.requires_grad
        return scores

    def reset_parameters(self) -> None:
        """Forget earlier passes. There are no parameters."""
        self._matrices_learn = False

    def post_parameter_update(self) -> None:
        """Refuse to go on if an optimizer is moving the matrices. A model calls this at each step, in any loop."""
        if self._matrices_learn:
            raise ValueError(
                "TransAInteraction cannot be trained alone: the optimizer would treat W_r as a free embedding, neither "
                "symmetric nor non-negative. Write model='TransA', model_kwargs=dict(embedding_dim=...) instead of "
                "interaction='TransA', dimensions=... It takes your own entity_representations too."
            )


interaction_resolver.register(TransAInteraction, raise_on_conflict=False)
