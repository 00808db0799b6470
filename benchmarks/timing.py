"""Times contenders side by side: each in a process of its own, taking turns, so that a noisy minute hits them all."""

import logging
import multiprocessing
import resource
import statistics
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partialmethod
from multiprocessing.connection import Connection

from tqdm import tqdm

from pykeen_transa.plugin.patches.overhead import hiding_objects_from_collector


@dataclass
class Timing:
    seconds: float
    gigabytes: float
    extrapolated: bool


class Clock:
    """A contender sets itself up, and then calls `start` and `stop` around its work until it is ended."""

    def __init__(self, connection: Connection, timer: Callable[[], float]) -> None:
        self.connection, self.timer, self.lap = connection, timer, None

    def start(self) -> None:
        self.connection.send(self.lap)
        self.connection.recv()
        self.started = self.timer()

    def stop(self, share: float = 1.0) -> None:
        """End a lap that did this share of the whole job."""
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        self.lap = Timing((self.timer() - self.started) / share, peak, share < 1)

    def repeat(self, work: Callable[[], object], share: float = 1.0) -> None:
        while True:
            self.start()
            work()
            self.stop(share)


def _serve(contender: Callable[[Clock], None], connection: Connection, timer: Callable[[], float]) -> None:
    logging.disable(logging.WARNING)
    # Some of PyKEEN's progress bars have no switch.
    tqdm.__init__ = partialmethod(tqdm.__init__, disable=True)
    warnings.simplefilter("ignore")
    # Every contender gets what TransA does to the garbage collector.
    with hiding_objects_from_collector():
        contender(Clock(connection, timer))


def race(
    contenders: Mapping[str, Callable[[Clock], None]], rounds: int, timer: Callable[[], float] = time.perf_counter
) -> dict[str, Timing]:
    """Return each contender's median time and peak resident memory."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pykeen.pipeline", "torch._dynamo"])
    processes, connections = [], {}
    try:
        for name, contender in contenders.items():
            connections[name], theirs = context.Pipe()
            processes.append(context.Process(target=_serve, args=(contender, theirs, timer)))
            processes[-1].start()
            theirs.close()
            connections[name].recv()
        laps: dict[str, list[Timing]] = {name: [] for name in contenders}
        for _ in range(rounds):
            for name, connection in connections.items():
                time.sleep(0.15)  # The last contender's threads spin for a moment.
                connection.send(True)
                laps[name].append(connection.recv())
    finally:
        for process in processes:
            process.kill()
    return {
        name: Timing(statistics.median(lap.seconds for lap in own), own[-1].gigabytes, own[-1].extrapolated)
        for name, own in laps.items()
    }
