"""The shipped experiments: one file for each data set, in PyKEEN's format, with its controls as overrides."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

CONFIGS = Path(__file__).parents[1] / "configs"
#: TransA as its authors have it, and with our defaults. Any set's name with such a suffix runs that file on the set.
BASELINES = ("published", "defaults")


def experiment_names() -> list[str]:
    """Return each set's name, followed by those of its controls."""
    names = []
    for path in sorted(CONFIGS.glob("*.json")):
        if path.stem not in BASELINES:
            controls = [*_read(path.stem).get("controls", {}), *BASELINES]
            names += [path.stem, *(f"{path.stem}-{control}" for control in controls)]
    return names


def experiment(name: str) -> dict[str, Any]:
    """Return a shipped experiment for ``pykeen.pipeline.pipeline_from_config``.

    :param name: A benchmark set such as ``"wn18"``, or one of its controls such as ``"wn18-fixed"``.
    """
    if name not in experiment_names():
        raise ValueError(f"There is no experiment {name!r}. Choose from: {', '.join(experiment_names())}.")
    dataset, _, control = (name, "", "") if (CONFIGS / f"{name}.json").exists() else name.rpartition("-")
    config = _read(dataset)
    controls = config.pop("controls", {})
    if not control:
        return config
    config.pop("results", None)
    config["metadata"]["title"] += f" ({control})"
    if control in BASELINES:
        baseline = _read(control)
        options = merged(baseline["pipeline"], baseline.get("sets", {}).get(dataset, {}))
        return config | {"pipeline": options | {"dataset": config["pipeline"].get("dataset")}}
    return merged(config, controls[control])


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return nested options with the overrides in their places."""
    result = dict(base)
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if nested else value
    return result


def _read(stem: str) -> dict[str, Any]:
    return json.loads((CONFIGS / f"{stem}.json").read_bytes())
