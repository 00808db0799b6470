"""Starting TransA from a trained TransE or TransA."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pykeen.models import TransE
from pykeen.nn.init import xavier_uniform_
from pykeen.triples import TriplesFactory
from pykeen.typing import Initializer
from torch import Tensor

from ..answers.fitted import Fitted
from ..core.inverses import is_inverse, relation_of, row_of
from ..graph.labels import Labels, is_unknown
from ..plugin.adaptation import Adaptation
from ..plugin.model import TransA
from ..plugin.representations import start_translations, vectors_of


@dataclass(repr=False)
class CopyRows:
    """An initializer that sets the given rows, and leaves the others to `rest`."""

    rows: Tensor
    values: Tensor
    rest: Initializer | None = None

    def __call__(self, table: Tensor) -> Tensor:
        table = table if self.rest is None else self.rest(table)
        values = self.values.to(table)
        # W goes on in another form than it was trained in.
        if values.ndim < table.ndim:
            values = values.diag_embed()
        elif values.ndim > table.ndim:
            values = values.diagonal(dim1=1, dim2=2)
        table[self.rows] = values
        return table


def warm_start(
    model: TransE | TransA | Fitted,
    trained_on: TriplesFactory | None = None,
    training: TriplesFactory | None = None,
) -> dict[str, Any]:
    """Return the ``model_kwargs`` with which TransA starts out scoring as a trained model does.

    Entities and relations are matched by label. Those that the model lacks start as usual.

    :param model: The trained model, such as ``result.model``, or what :func:`fit` or :func:`load` returned.
    :param trained_on: Its triples, such as ``result.training``. A fitted or loaded model knows its own labels, so
        ``warm_start(loaded, training)`` is enough.
    :param training: The triples that TransA will be trained on; by default ``trained_on``.
    """
    source: Any = model.model if isinstance(model, Fitted) else model
    options = _matching_options(source)
    training = trained_on if training is None else training
    if training is None:
        raise ValueError("A warm start needs the triples to train on: write warm_start(model, trained_on, training).")
    old = model.labels if isinstance(model, Fitted) else Labels.of_factory(trained_on)
    new = Labels.of_factory(training)
    if (len(old.entities), len(old.relations)) != (source.num_entities, source.num_real_relations):
        raise ValueError("`trained_on` is not what the model was trained on: their numbers of labels differ")
    old_entities = torch.from_numpy(old.entities.get_indexer(new.entities))
    old_relations = torch.from_numpy(old.relations.get_indexer(new.relations))
    if is_unknown(old_entities).all():
        raise ValueError("The model shares no entity label with these triples, so there is nothing to start from")

    entity_table, relation_table = source.entity_representations[0], source.relation_representations[0]
    kept_entities = (~is_unknown(old_entities)).nonzero()[:, 0]
    entity_vectors = vectors_of(entity_table).cpu()[old_entities[kept_entities]]
    rows, old_rows, flipped = _match_rows(old_relations, source.use_inverse_triples, training.create_inverse_triples)
    translations = vectors_of(relation_table).cpu()[old_rows]
    translations[flipped] *= -1
    new_translations = partial(start_translations, mirrors=options.get("metric_mirrors", 0))
    if isinstance(source, TransA):
        options["metric_initializer"] = CopyRows(rows, source.metric_weights.cpu()[old_rows])
    return options | {
        "embedding_dim": entity_vectors.shape[1],
        "entity_initializer": CopyRows(kept_entities, entity_vectors, xavier_uniform_),
        "relation_initializer": CopyRows(rows, translations, new_translations),
        "entity_constrainer": getattr(entity_table, "constrainer", None),
        "relation_constrainer": relation_table.constrainer,
    }


def fit_metric(model: TransE | TransA | Fitted, trained_on: TriplesFactory, random_seed: int = 0) -> TransA:
    """Return a TransA with a trained model's vectors, and W_r set in one pass by the paper's rule.

    That is how the paper's authors' own code goes about it.
    """
    options: dict[str, Any] = warm_start(model, trained_on) | {"metric_update": "paper"}
    device = (model.model if isinstance(model, Fitted) else model).device
    transa = TransA(triples_factory=trained_on, random_seed=random_seed, **options).to(device)
    Adaptation(transa, trained_on).finish_epoch()
    return transa.eval()


def _match_rows(old_relations: Tensor, had_inverses: bool, has_inverses: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return the new model's rows that the old one can fill, its rows for them, and which point the other way.

    :param old_relations: Each of the new relations' id in the old model.
    """
    rows = torch.arange(len(old_relations) * (2 if has_inverses else 1))
    sources = old_relations[relation_of(rows)] if has_inverses else old_relations
    rows, sources = rows[~is_unknown(sources)], sources[~is_unknown(sources)]
    inverse = is_inverse(rows) & has_inverses
    if had_inverses:
        return rows, torch.where(inverse, row_of(sources, inverse=True), row_of(sources)), torch.zeros_like(inverse)
    # An inverse relation that the old model lacks is the relation itself, pointing the other way.
    return rows, sources, inverse


def _matching_options(model: object) -> dict[str, Any]:
    if isinstance(model, TransA):
        rule, names = model.metric_rule, ["form", "start", "scale", "norm", "mirrors"]
        if rule.update == "step":  # It has freed the norm of W, which any other rule would force back.
            names += ["update", "prior", "rate", "decay"]
        options = {f"metric_{name}": getattr(rule, name) for name in names}
        return options | {"power_norm": model.interaction.power_norm, "irreflexive": model.irreflexive_rows is not None}
    if not isinstance(model, TransE):
        raise TypeError(f"A warm start needs a TransE or a TransA, but got a {type(model).__name__}")
    if model.interaction.p == 1:
        return {"metric_start": "ones"}
    if model.interaction.p == 2:
        return {"metric_start": "identity", "power_norm": model.interaction.power_norm}
    raise ValueError(f"TransA can start from TransE's norm 1 or 2, but this one has {model.interaction.p}")
