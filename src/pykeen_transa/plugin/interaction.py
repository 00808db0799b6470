"""TransA's interaction function."""

from typing import Any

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

    def __init__(self, power_norm: bool = False) -> None:
        """Set up the interaction.

        :param power_norm: Whether to leave out the root, as the paper does.
        """
        super().__init__()
        self.power_norm = power_norm
        _install_training_hook()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _install_training_hook()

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
        return to_scores(distance(h + translation - t, matrix), self.power_norm)


def _install_training_hook() -> None:
    # Not at load time, when pykeen.training may be half imported.
    from .patches.training_hook import install

    install()


interaction_resolver.register(TransAInteraction, raise_on_conflict=False)
