"""Progress bars that cannot end the work that they show."""

import sys
from contextlib import suppress
from typing import Any

from tqdm.auto import tqdm


def progress_bar(description: str, total: int, unit: str, show: bool, delay: float = 0) -> tqdm:
    """Return a bar on standard error, which goes on in silence if that is a closed pipe. It waits `delay` seconds."""
    file = _StandardError()
    return tqdm(desc=description, total=total, unit=unit, disable=not show, delay=delay, file=file, dynamic_ncols=True)


class _StandardError:
    def write(self, text: str) -> None:
        with suppress(OSError):
            sys.stderr.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            sys.stderr.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)
