"""Ctrl-C during work that should not be cut short."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


@contextmanager
def holding_back_ctrl_c(doing: str) -> Iterator[threading.Event]:
    """Let the first Ctrl-C only set the event, and say what we are `doing`. A second one interrupts as usual."""
    pressed = threading.Event()
    usual = signal.getsignal(signal.SIGINT)
    # Only the main thread gets signals, and a program with a handler of its own has its reasons.
    if threading.current_thread() is not threading.main_thread() or usual is not signal.default_int_handler:
        yield pressed
        return

    def note(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        pressed.set()
        logger.warning("%s. Press Ctrl-C again to stop at once.", doing)

    signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)
