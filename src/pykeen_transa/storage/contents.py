"""What a model folder holds, and how it becomes a description in JSON and named tensors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor

from ..answers.classification import Classifier
from ..features.extractor import current_versions
from ..graph.labels import UNKNOWN, Labels
from ..graph.splits import FALSE_PARTS, Splits
from ..plugin.model import TransA
from ..plugin.tables import from_tables, options_of
from ..reranker.reranker import Reranker
from . import folder
from .migrations import upgrade

_WEIGHTS = ("entity_vectors", "relation_vectors", "metric_weights")
_ANNOTATIONS = ("names", "descriptions", "types", "relation_names", "end_types", "prefixes")
_TRIPLES = ("training", "validation", "testing", *FALSE_PARTS)


@dataclass(frozen=True)
class Contents:
    """All that is in a model folder."""

    model: TransA
    splits: Splits
    report: dict[str, Any]
    classifier: Classifier
    reranker: Reranker | None
    #: Whether its reranker was for other features than today's, and so was not read.
    needs_refitting: bool = False

    def write(self, directory: Path, overwrite: bool) -> None:
        """Write the folder, in the current format."""
        model, splits = self.model, self.splits
        description = {
            "options": options_of(model),
            "inverse_triples": model.use_inverse_triples,
            "testing_drawn": splits.testing_drawn,
            "report": self.report,
            "slope": self.classifier.slope,
            "feature_versions": None if self.reranker is None else self.reranker.extractor.versions(),
            "relations": splits.labels.relations.tolist(),
            "entities": splits.labels.entities.tolist(),
            "symmetric": sorted(splits.labels.symmetric),
            "annotations": {name: dict(getattr(splits.labels, name)) for name in _ANNOTATIONS},
        }
        tensors = {name: getattr(model, name) for name in _WEIGHTS}
        tensors |= {name: getattr(splits, name) for name in _TRIPLES}
        if model.irreflexive_rows is not None:
            tensors["irreflexive_rows"] = model.irreflexive_rows
        if (vectors := splits.labels.vectors) is not None:
            description["own_vectors"], tensors["own_vectors"] = (
                vectors.index.tolist(),
                torch.tensor(vectors.to_numpy()),
            )
        tensors["classifier.thresholds"] = self.classifier.thresholds
        if self.classifier.sharpness is not None:
            tensors["classifier.sharpness"] = self.classifier.sharpness
        if self.reranker is not None:
            tensors |= {f"reranker.{key}": tensor for key, tensor in self.reranker.tensors().items()}
        folder.write(directory, description, tensors, overwrite)

    @classmethod
    def read(cls, directory: Path, device: torch.device) -> Self:
        """Read a folder of any format. Only the model goes to the device."""
        description, tensors = folder.read(directory)
        upgrade(description, tensors)
        labels = _read_labels(description)
        if "own_vectors" in tensors:
            index = pd.Index(description["own_vectors"], dtype=object)
            labels = labels.with_vectors(pd.DataFrame(tensors["own_vectors"].numpy(), index))
        _check_sizes(directory, labels, description, tensors)
        triples = {name: tensors[name] for name in _TRIPLES}
        splits = Splits(labels, **triples, testing_drawn=description["testing_drawn"])
        classifier = Classifier(slope=description["slope"], **_part("classifier", tensors))
        versions = description["feature_versions"]
        reranker = (
            Reranker.from_tensors(_part("reranker", tensors))
            if versions and versions.items() <= current_versions().items()
            else None
        )
        model = from_tables(description["options"], description["inverse_triples"], *(tensors[x] for x in _WEIGHTS))
        if model.irreflexive_rows is not None:
            model.irreflexive_rows.copy_(tensors["irreflexive_rows"])
        model.to(device)
        return cls(model, splits, description["report"], classifier, reranker, versions is not None and not reranker)


def _read_labels(description: dict[str, Any]) -> Labels:
    entities, relations = (pd.Index(description[kind], dtype=object) for kind in ("entities", "relations"))
    said = description["annotations"]
    end_types = {relation: tuple(types) for relation, types in said["end_types"].items()}
    return Labels(entities, relations, frozenset(description["symmetric"]), **said | {"end_types": end_types})


def _part(name: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.partition(".")[2]: tensor for key, tensor in tensors.items() if key.startswith(f"{name}.")}


def _check_sizes(directory: Path, labels: Labels, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Refuse ids and tables that do not fit the labels. The kernels would read past the ends of their arrays."""
    entities, relations = len(labels.entities), len(labels.relations)
    rows, dim = relations * (1 + description["inverse_triples"]), tensors["entity_vectors"].shape[-1]
    shapes = {"entity_vectors": (entities, dim), "relation_vectors": (rows, dim), "classifier.thresholds": (relations,)}
    is_diagonal = description["options"].get("metric_form") == "diagonal"
    shapes["metric_weights"] = (rows, dim) if is_diagonal else (rows, dim, dim)
    shapes["reranker.leading_rows"] = (relations,)
    shapes |= {name: (entities + 1,) for name in tensors if name.endswith("_starts")}
    wrong = [name for name, shape in shapes.items() if name in tensors and tensors[name].shape != shape]
    for name in _TRIPLES:
        ids, lowest = tensors[name], 0 if name == "training" else UNKNOWN
        if ids.shape[1:] != (3,) or ((ids < lowest) | (ids >= torch.tensor([entities, relations, entities]))).any():
            wrong.append(name)
    if wrong:
        raise folder.ModelFolderError(f"{directory} is damaged: `{wrong[0]}` does not fit its entities and relations.")
