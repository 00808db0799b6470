"""What a model folder holds, and how it becomes a description in JSON and named tensors."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..answers.classification import Classifier
from ..answers.fitted import Fitted
from ..core.tables import Tables
from ..features.extractor import current_versions
from ..graph.labels import UNKNOWN, Labels
from ..graph.splits import FALSE_PARTS, Splits
from ..reranker.reranker import Reranker
from . import folder
from .migrations import upgrade
lazy from ..training.finishing import weighed_anew

logger = logging.getLogger(__name__)

_TABLES = ("entity_vectors", "relation_vectors", "metric_weights", "irreflexive_rows")
_ANNOTATIONS = ("names", "descriptions", "types", "relation_names", "end_types", "prefixes")
_TRIPLES = ("training", "validation", "testing", *FALSE_PARTS)


def write(fitted: Fitted, directory: Path, overwrite: bool) -> None:
    """Write the folder, in the current format."""
    tables = fitted.tables("A model folder holds the vectors and matrices of a TransA")
    labels, classifier, reranker = fitted.labels, fitted.classifier, fitted.reranker
    description = {
        "options": tables.options,
        "inverse_triples": tables.use_inverse_triples,
        "testing_drawn": fitted.splits.testing_drawn,
        "report": fitted.report,
        "slope": classifier.slope,
        "feature_versions": None if reranker is None else reranker.extractor.versions(),
        "relations": labels.relations.tolist(),
        "entities": labels.entities.tolist(),
        "symmetric": sorted(labels.symmetric),
        "annotations": {name: dict(getattr(labels, name)) for name in _ANNOTATIONS},
    }
    tensors = {name: getattr(tables, name) for name in _TABLES}
    tensors |= {name: getattr(fitted.splits, name) for name in _TRIPLES}
    tensors |= {"classifier.thresholds": classifier.thresholds, "classifier.sharpness": classifier.sharpness}
    if reranker is not None:
        tensors |= {f"reranker.{key}": tensor for key, tensor in reranker.tensors().items()}
    if labels.vectors is not None:
        description["own_vectors"] = labels.vectors.index.tolist()
        tensors["own_vectors"] = torch.tensor(labels.vectors.to_numpy())
    folder.write(directory, description, {name: x for name, x in tensors.items() if x is not None}, overwrite)


def read(directory: Path, device: torch.device) -> Fitted:
    """Read a folder of any format. Only the model's tables go to the device."""
    description, tensors = folder.read(directory)
    upgrade(description, tensors)
    labels, report = _read_labels(description, tensors), description["report"]
    _check_sizes(directory, labels, description, tensors)
    if report.get("interrupted"):
        message = "%s holds a partly trained model, interrupted after epoch %d. Run fit with `resume` to go on."
        logger.warning(message, directory, report["epochs"])

    stored: dict[str, Any] = {name: tensors[name].to(device) if name in tensors else None for name in _TABLES}
    tables = Tables(**stored, use_inverse_triples=description["inverse_triples"], options=description["options"])
    splits = Splits(labels, **{name: tensors[name] for name in _TRIPLES}, testing_drawn=description["testing_drawn"])
    versions = description["feature_versions"]
    if versions is not None and not (versions and versions.items() <= current_versions().items()):
        message = "%s is from an earlier release, so its evidence is weighed anew. Save it to spare that."
        logger.warning(message, directory)
        return weighed_anew(tables, splits, report)
    classifier = Classifier(slope=description["slope"], **_part("classifier", tensors))
    reranker = None if versions is None else Reranker.from_tensors(_part("reranker", tensors))
    return Fitted(tables, splits, classifier, report, reranker)


def _read_labels(description: dict[str, Any], tensors: dict[str, Tensor]) -> Labels:
    entities, relations = (pd.Index(description[kind], dtype=object) for kind in ("entities", "relations"))
    said, vectors = description["annotations"], None
    said["end_types"] = {relation: tuple(types) for relation, types in said["end_types"].items()}
    if "own_vectors" in tensors:
        vectors = pd.DataFrame(tensors["own_vectors"].numpy(), pd.Index(description["own_vectors"], dtype=object))
    return Labels(entities, relations, frozenset(description["symmetric"]), vectors, **said)


def _part(name: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.partition(".")[2]: tensor for key, tensor in tensors.items() if key.startswith(f"{name}.")}


def _check_sizes(directory: Path, labels: Labels, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Refuse ids and tables that do not fit the labels. The kernels would read past the ends of their arrays."""
    entities, relations = len(labels.entities), len(labels.relations)
    rows, dim = relations * (1 + description["inverse_triples"]), tensors["entity_vectors"].shape[-1]
    shapes = {"entity_vectors": (entities, dim), "relation_vectors": (rows, dim), "classifier.thresholds": (relations,)}
    is_diagonal = description["options"].get("metric_form") == "diagonal"
    shapes["metric_weights"] = (rows, dim) if is_diagonal else (rows, dim, dim)
    shapes |= {"irreflexive_rows": (rows,), "reranker.leading_rows": (relations,)}
    shapes |= {name: (entities + 1,) for name in tensors if name.endswith("_starts")}
    wrong = [name for name, shape in shapes.items() if name in tensors and tensors[name].shape != shape]
    for name in _TRIPLES:
        ids, lowest = tensors[name], 0 if name == "training" else UNKNOWN
        if ids.shape[1:] != (3,) or ((ids < lowest) | (ids >= torch.tensor([entities, relations, entities]))).any():
            wrong.append(name)
    if wrong:
        raise folder.ModelFolderError(f"{directory} is damaged: `{wrong[0]}` does not fit its entities and relations.")
