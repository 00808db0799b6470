"""What a model has learned: the weights of its matrices, and what makes up a triple's distance."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..core.ldl import ldl_weights, weight_difference
from ..core.tables import Tables
from ..features.embedding import directions
from ..graph.labels import Labels


def relation_rows(model: Tables, labels: Labels) -> pd.MultiIndex:
    """Return the label of each of the model's relation rows, and whether it is the inverse."""
    inverse = [False, True] if model.use_inverse_triples else [False]
    return pd.MultiIndex.from_product([labels.relations, inverse], names=["relation", "inverse"])


def weight_summary(model: Tables, labels: Labels) -> pd.DataFrame:
    """Return, for each matrix, the paper's weight difference and how many LDL weights are negative or zero."""
    rows = []
    for weights in map(ldl_weights, model.metric_matrices.cpu().numpy()):
        counts = {"negative": int((weights < 0).sum()), "zero": int((weights == 0).sum())}
        rows.append({"weight_difference": weight_difference(weights), **counts})
    return pd.DataFrame(rows, index=relation_rows(model, labels)).reset_index()


def dimension_weights(values: np.ndarray) -> pd.DataFrame:
    """Return each dimension's LDL weight, diagonal entry and row sum, the heaviest first."""
    columns = {"weight": ldl_weights(values), "diagonal": values.diagonal(), "row_sum": values.sum(axis=1)}
    frame = pd.DataFrame(columns, dtype=float).rename_axis("dimension").reset_index()
    return frame.sort_values("weight", key=np.abs, ascending=False, kind="stable", ignore_index=True)


def residuals(model: Tables, triples: Tensor) -> Tensor:
    """Return h + r - t for triples by the model's own relation ids."""
    heads, relations, tails = triples.unbind(dim=1)
    return model.entity_vectors[heads] + model.relation_vectors[relations] - model.entity_vectors[tails]


def contributions(model: Tables, triple: Tensor) -> pd.DataFrame:
    """Split a triple's distance, which is minus its score, over the dimensions: a_i (W a)_i, scaled to add up."""
    forms = torch.cat(directions(model, triple[None]))
    a = residuals(model, forms).abs().double()
    terms = a * torch.einsum("nij,nj->ni", model.metric_matrices[forms[:, 1]].double(), a)
    if not model.power_norm:
        terms = (terms / terms.sum(dim=1, keepdim=True).sqrt()).nan_to_num()
    parts = terms.mean(dim=0).cpu()
    columns = {"residual": a.mean(dim=0).cpu(), "contribution": parts, "share": (parts / parts.sum()).nan_to_num()}
    frame = pd.DataFrame({name: values.numpy() for name, values in columns.items()})
    frame = frame.rename_axis("dimension").reset_index()
    return frame.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)
