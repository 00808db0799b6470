"""What a model folder holds, and how it becomes a description in JSON and named tensors."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from pykeen.nn.representation import constrainer_resolver
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..answers.classification import Classifier
from ..features.extractor import current_versions
from ..graph.labels import UNKNOWN, Labels
from ..graph.splits import Splits
from ..plugin.model import TransA
from ..reranker.reranker import Reranker
from . import folder
from .migrations import upgrade

_WEIGHTS = ("entity_vectors", "relation_vectors", "metric_weights")
_ANNOTATIONS = ("names", "descriptions", "types", "relation_names", "end_types", "prefixes")
_TRIPLES = ("training", "validation", "testing", "false_validation", "false_testing")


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
            "options": _options(model),
            "inverse_triples": model.use_inverse_triples,
            "testing_drawn": splits.testing_drawn,
            "report": self.report,
            "slope": self.classifier.slope,
            "feature_versions": None if self.reranker is None else current_versions(),
            "relations": splits.labels.relations.tolist(),
            "entities": splits.labels.entities.tolist(),
            "symmetric": sorted(splits.labels.symmetric),
            "annotations": {name: dict(getattr(splits.labels, name)) for name in _ANNOTATIONS},
        }
        tensors = {name: getattr(model, name) for name in _WEIGHTS}
        tensors |= {name: getattr(splits, name) for name in _TRIPLES}
        if model.irreflexive_rows is not None:
            tensors["irreflexive_rows"] = model.irreflexive_rows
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
        _check_sizes(directory, labels, description, tensors)
        triples = {name: tensors[name] for name in _TRIPLES}
        splits = Splits(labels, **triples, testing_drawn=description["testing_drawn"])
        classifier = Classifier(slope=description["slope"], **_part("classifier", tensors))
        versions = description["feature_versions"]
        reranker = Reranker.from_tensors(_part("reranker", tensors)) if versions == current_versions() else None
        model = _build_model(labels, description, tensors).to(device).eval()
        return cls(model, splits, description["report"], classifier, reranker, versions is not None and not reranker)


def _read_labels(description: dict[str, Any]) -> Labels:
    entities, relations = (pd.Index(description[kind], dtype=object) for kind in ("entities", "relations"))
    said = description["annotations"]
    end_types = {relation: tuple(types) for relation, types in said["end_types"].items()}
    return Labels(entities, relations, frozenset(description["symmetric"]), **said | {"end_types": end_types})


def _options(model: TransA) -> dict[str, Any]:
    """Return the options that rebuild the model, as far as they decide its scores or a warm start from it."""
    options = {f"metric_{name}": value for name, value in dataclasses.asdict(model.metric_rule).items()}
    return options | {
        "power_norm": model.interaction.power_norm,
        "irreflexive": model.irreflexive_rows is not None,
        "entity_constrainer": _constrainer_name(model.entity_representations[0]),
        "relation_constrainer": _constrainer_name(model.relation_representations[0]),
    }


def _constrainer_name(representation: torch.nn.Module) -> str | None:
    """Return PyKEEN's name for the constrainer. A function of the user's own has none, and is not stored."""
    constrainer = getattr(representation, "constrainer", None)
    return next((name for name, known in constrainer_resolver.lookup_dict.items() if known is constrainer), None)


def _build_model(labels: Labels, description: dict[str, Any], tensors: dict[str, Tensor]) -> TransA:
    with _NoRandomStart():
        model = TransA(
            triples_factory=KGInfo(len(labels.entities), len(labels.relations), description["inverse_triples"]),
            embedding_dim=tensors["entity_vectors"].shape[1],
            entity_initializer=torch.nn.init.zeros_,
            relation_initializer=torch.nn.init.zeros_,
            random_seed=NoRandomSeedNecessary,
            **description["options"],
        )
    for name in _WEIGHTS:
        getattr(model, name).data = tensors[name]
    if model.irreflexive_rows is not None:
        model.irreflexive_rows.copy_(tensors["irreflexive_rows"])
    return model


class _NoRandomStart(TorchFunctionMode):
    """Keeps `torch.nn.Embedding` from drawing its start, in this thread only.

    Drawing would change a seeded run that follows. Putting the generator back would change one in another thread.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        return kwargs["tensor"] if func is torch.nn.init.normal_ else func(*args, **kwargs)


def _part(name: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.partition(".")[2]: tensor for key, tensor in tensors.items() if key.startswith(f"{name}.")}


def _check_sizes(directory: Path, labels: Labels, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Refuse ids and tables that do not fit the labels. The kernels would read past the ends of their arrays."""
    entities, relations = len(labels.entities), len(labels.relations)
    rows, dim = relations * (1 + description["inverse_triples"]), tensors["entity_vectors"].shape[-1]
    shapes = {"entity_vectors": (entities, dim), "relation_vectors": (rows, dim), "classifier.thresholds": (relations,)}
    is_diagonal = description["options"].get("metric_form") == "diagonal"
    shapes["metric_weights"] = (rows, dim) if is_diagonal else (rows, dim, dim)
    if "reranker.leading_rows" in tensors:
        shapes["reranker.leading_rows"] = (relations,)
    wrong = [name for name, shape in shapes.items() if tensors[name].shape != shape]
    for name in _TRIPLES:
        ids, lowest = tensors[name], 0 if name == "training" else UNKNOWN
        if ids.shape[1:] != (3,) or ((ids < lowest) | (ids >= torch.tensor([entities, relations, entities]))).any():
            wrong.append(name)
    if wrong:
        raise folder.ModelFolderError(f"{directory} is damaged: `{wrong[0]}` does not fit its entities and relations.")
