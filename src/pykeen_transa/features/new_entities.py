"""Vectors for entities that a TransA has not trained on."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.tables import Tables
from .texts import Texts


def with_vectors_from_words(model: Tables, texts: Texts | None, has_facts: Tensor) -> Tables:
    """Return a model in which each entity without facts lies amid those with the nearest texts. It may have more."""
    if has_facts.all():
        return model
    vectors = model.entity_vectors.cpu()
    trained = vectors[has_facts[: len(vectors)]]
    centre, means = trained.mean(dim=0), trained.new_zeros(int((~has_facts).sum()), trained.shape[1])
    if texts is not None:
        tables = [lists.matrix(len(has_facts)) for lists in (texts.nearest, texts.nearest_by_vectors) if lists]
        cubed = [table[(~has_facts).numpy()][:, has_facts.numpy()].power(3) for table in tables]
        weights = sum(cubed[1:], cubed[0])
        means = torch.from_numpy(weights @ (trained - centre).numpy() / (weights.sum(axis=1)[:, None] + 1e-3))
    table = vectors.new_empty(len(has_facts), vectors.shape[1])
    table[has_facts], table[~has_facts] = trained, spread_out(centre + means.to(centre), trained)
    return model.with_rows(table, model.relation_vectors, model.metric_weights)


def spread_out(new: Tensor, old: Tensor) -> Tensor:
    """Add the noise that takes new vectors as far from the centre as old ones are.

    A mean of neighbours lies close to everything, so its guesses would crowd out all other answers.
    """
    centre = old.mean(dim=0)
    squares = (old - centre).square_()
    usual = squares.sum(dim=1).median()
    offsets = (new - centre).square().sum(dim=1, keepdim=True)
    noise = squares.mean(dim=0).sqrt() * torch.randn(new.shape, generator=torch.Generator().manual_seed(0))
    return new + normalize(noise) * (usual - offsets).clamp_min(0).sqrt()
