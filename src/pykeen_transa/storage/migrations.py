"""From each format version of the model folder to the next. Each step changes the description and tensors in place."""

from typing import Any

import torch
from torch import Tensor

from ..graph.splits import FALSE_PARTS, no_triples


def upgrade(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Bring a folder's content up to the current version."""
    for step in (_from_version_1, _from_version_2)[description["format_version"] - 1 :]:
        step(description, tensors)
    for part in FALSE_PARTS:
        tensors.setdefault(part, no_triples())


def _from_version_1(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Version 1 has full matrices, no false triples, and no part but its classifier."""
    tensors["metric_weights"] = tensors.pop("metric_matrices")
    tensors["classifier.thresholds"] = tensors.pop("thresholds")
    description["parts"] = {"classifier": {"slope": description.pop("slope")}}
    description["testing_drawn"] = False  # It drew no more than are measured by default, so this changes nothing.
    lengths = tensors["entity_vectors"].norm(dim=1)
    normalized = torch.allclose(lengths, torch.ones_like(lengths), atol=1e-4)
    description["options"]["entity_constrainer"] = "normalize" if normalized else None


def _from_version_2(description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Version 2 has one table of names, no types, and evidence by features that have no version."""
    parts, report = description.pop("parts"), description["report"]
    description["slope"] = parts["classifier"]["slope"]
    description["feature_versions"] = {} if "evidence" in parts else None
    # Thresholds from the training triples mean that the graph was too small for evidence, not that it was declined.
    report["evidence"] = "evidence" in parts or report.get("thresholds_from") == "training"
    report["words"] = False
    report["hold_out"] = len(tensors["validation"]) > 0 or description["testing_drawn"]

    names, entities, relations = parts.get("names", {}), set(description["entities"]), set(description["relations"])
    relations -= entities  # Where both have an id, the name is the entity's.
    description["symmetric"] = []
    description["annotations"] = {
        "names": {label: name for label, name in names.items() if label in entities},
        "relation_names": {label: name for label, name in names.items() if label in relations},
        "end_types": {},
    }
