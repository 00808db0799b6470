"""What a model folder holds, and how it becomes a description in JSON and named tensors."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from pykeen.nn.representation import constrainer_resolver
from pykeen.triples import KGInfo
from pykeen.utils import NoRandomSeedNecessary
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..graph.labels import Labels
from ..graph.names import Names
from ..graph.splits import Splits, no_triples
from ..plugin.model import TransA
from . import folder

_WEIGHTS = ("entity_vectors", "relation_vectors", "metric_weights")
_ANNOTATIONS = ("names", "descriptions", "types", "relation_names", "end_types", "prefixes")
_TRIPLES = ("training", "validation", "testing", "false_validation", "false_testing")


@dataclass(frozen=True)
class Part:
    """Something that is stored beside the model, such as its classifier."""

    #: Anything that JSON can hold.
    description: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Contents:
    """All that is in a model folder."""

    model: TransA
    splits: Splits
    report: dict[str, Any]
    #: By their names. A part's tensors are stored as `<part>.<tensor>`.
    parts: Mapping[str, Part]

    def write(self, directory: Path, overwrite: bool) -> None:
        """Write the folder, in the current format."""
        model, splits = self.model, self.splits
        description = {
            "options": _options(model),
            "inverse_triples": model.use_inverse_triples,
            "testing_drawn": splits.testing_drawn,
            "report": self.report,
            "parts": {name: part.description for name, part in self.parts.items()},
            "relations": splits.labels.relations.tolist(),
            "entities": splits.labels.entities.tolist(),
            "symmetric": sorted(splits.labels.symmetric),
            "annotations": {name: dict(getattr(splits.labels, name)) for name in _ANNOTATIONS},
        }
        tensors = {name: getattr(model, name) for name in _WEIGHTS}
        tensors |= {name: getattr(splits, name) for name in _TRIPLES}
        if model.irreflexive_rows is not None:
            tensors["irreflexive_rows"] = model.irreflexive_rows
        for name, part in self.parts.items():
            tensors |= {f"{name}.{key}": tensor for key, tensor in part.tensors.items()}
        folder.write(directory, description, tensors, overwrite)

    @classmethod
    def read(cls, directory: Path, device: torch.device) -> Self:
        """Read a folder of any format. Only the model goes to the device."""
        description, tensors = folder.read(directory)
        if description["format_version"] == 1:
            _upgrade_version_1(description, tensors)
        labels = _read_labels(description)
        triples = {name: tensors[name] for name in _TRIPLES}
        splits = Splits(labels, **triples, testing_drawn=description["testing_drawn"])
        parts = {name: Part(part) for name, part in description["parts"].items()}
        for key, tensor in tensors.items():
            name, _, own_key = key.partition(".")
            if own_key:
                parts[name].tensors[own_key] = tensor
        model = _build_model(labels, description, tensors).to(device)
        return cls(model.eval(), splits, description["report"], parts)


def _read_labels(description: dict[str, Any]) -> Labels:
    entities, relations = (pd.Index(description[kind], dtype=object) for kind in ("entities", "relations"))
    if description["format_version"] < 3:  # Those had names at most, in one table for entities and relations.
        return Labels(entities, relations).with_names(Names(description["parts"].pop("names", {})))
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


def _upgrade_version_1(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Version 1 has full matrices, no false triples, and no part but its classifier."""
    tensors["metric_weights"] = tensors.pop("metric_matrices")
    tensors["classifier.thresholds"] = tensors.pop("thresholds")
    tensors["false_validation"], tensors["false_testing"] = no_triples(), no_triples()
    description["parts"] = {"classifier": {"slope": description.pop("slope")}}
    description["testing_drawn"] = False  # It drew no more than are measured by default, so this changes nothing.
    lengths = tensors["entity_vectors"].norm(dim=1)
    normalized = torch.allclose(lengths, torch.ones_like(lengths), atol=1e-4)
    description["options"]["entity_constrainer"] = "normalize" if normalized else None
