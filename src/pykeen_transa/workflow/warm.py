"""A warm-started model holds its initializers, and its pickle names their class."""

from ..training.warm import CopyRows as _CopyRows

__all__ = ["_CopyRows"]
