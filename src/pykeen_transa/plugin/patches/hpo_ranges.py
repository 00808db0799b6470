"""Keeps PyKEEN's HPO from searching those options of TransA that the given ones leave without effect.

A model's `hpo_default` is one fixed table, so a study of `metric_update="fixed"` would spend its trials on
`metric_rate`, and so be a weaker control than it seems. Ranges that the user gives, and other models, are left alone.
"""

from collections.abc import Mapping
from functools import wraps
from typing import Any

from pykeen.hpo import hpo

from ..model import TransA

_get_kwargs = hpo._get_kwargs


@wraps(_get_kwargs)
def _get_effective_kwargs(*args: Any, default_kwargs_ranges: Mapping[str, Any], **options: Any) -> Mapping[str, Any]:
    if default_kwargs_ranges is TransA.hpo_default:
        idle = _idle_options(options.get("kwargs") or {}, options.get("kwargs_ranges") or {})
        default_kwargs_ranges = {name: limits for name, limits in default_kwargs_ranges.items() if name not in idle}
    return _get_kwargs(*args, default_kwargs_ranges=default_kwargs_ranges, **options)


def _idle_options(given: Mapping[str, Any], searched: Mapping[str, Any]) -> set[str]:
    idle = set()
    if given.get("metric_update") in ("fixed", "paper", "once"):
        idle.add("metric_rate")
    if given.get("metric_form") == "diagonal" or "metric_form" in searched:
        idle.add("metric_start")
    return idle


hpo._get_kwargs = _get_effective_kwargs
