"""Keeps the garbage collection that PyKEEN runs after each epoch from walking all of torch's and pandas' objects.

That walk outlasts a small graph's epoch.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: Python starts with a few hundred frozen objects. More are the program's own.
_FROZEN_AT_START = 1000


@contextmanager
def hiding_objects_from_collector() -> Iterator[None]:
    """Leave the objects that exist now out of all collections, for a while."""
    if gc.get_freeze_count() > _FROZEN_AT_START:  # Unfreezing ours would unfreeze those too.
        yield
        return
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
