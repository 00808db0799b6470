"""The libraries that only some formats need."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"Reading {purpose} needs {module}: pip install 'pykeen_transa[{extra}]'") from error
