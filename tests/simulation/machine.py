"""A machine of several processes, all run on one thread, so that a seed decides everything that happens."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from skewless.errors import StateError, StoreUnavailable
from skewless.files.locks import is_locked
from skewless.pipelines.formats.state_folder import layout
from tests.simulation.disk import Disk

FAULTS = KILL, POWER_CUT, FULL_DISK, TIME_OUT, GOING_BACK = (
    "kill",
    "power cut",
    "full disk",
    "time-out",
    "going back",
)
CRASHES = (KILL, POWER_CUT)
NO_SPACE = "No space left on device"

_LEAST_SLEEP_S = 10.0  # So that a wait of a minute runs out in a few rounds.
_MOST_SLEEPS = 200


class Crash(BaseException):
    """Unwinds a dead process. Each write that it tries on the way raises this again, so it cannot tidy up."""


@dataclass(eq=False)
class Process:
    """`chores` are what its background threads would do, and `handles` what its death closes."""

    name: str
    chores: dict[str, Callable[[], object]] = field(default_factory=dict)
    handles: list = field(default_factory=list)
    is_dead: bool = False


class Machine:
    """A target is a fault and a place. `offered` has those that were passed, and `counts` those that struck.

    The target that it is to `aim` at strikes at its first chance. `troubles` rises whenever a call is harmed.
    """

    def __init__(self, root: Path, rng: Random, aim: str | None, trace: Callable[[str], None]) -> None:
        self.rng, self.state, self._aim, self._trace = rng, root / "state", aim, trace
        self.counts: Counter[str] = Counter()
        self.offered: Counter[str] = Counter()
        self.disk = Disk(root, rng, self.counts)
        self.fault_rate = rng.choice([0.002, 0.006, 0.015])
        # Some bugs need one kind of fault again and again, with little else in the way.
        self._weights = dict.fromkeys(FAULTS, 1) | {GOING_BACK: rng.choice([1, 10]), rng.choice(FAULTS): 5}
        self.processes: list[Process] = []
        self.running: list[Process] = []  # All but the last are held up in the middle of a call.
        self.now_s = 1000.0
        self.troubles = 0
        self.after_power_cut: Callable[[], None] = lambda: None
        self._lasting: Counter[str] = Counter()
        self._is_dark = self._is_asleep = False
        self._sleeps = 0

    def start(self, name: str) -> Process:
        self.processes.append(process := Process(name))
        return process

    def run(self, process: Process, name: str, work: Callable[[], object]) -> str:
        """Gives "done", "crashed", or "refused" for an error that the faults account for."""
        self.note(f"{process.name}: {name}")
        self.running.append(process)
        try:
            work()
            return "done"
        except Crash:
            return "crashed"
        except StateError as error:
            if not (isinstance(error, StoreUnavailable) or NO_SPACE in str(error)):
                raise
            self.note(f"refused: {error}")
            return "refused"
        finally:
            self.running.pop()
            self._bury()

    def do_chores(self, process: Process, names: Sequence[str] = ()) -> None:
        for name, chore in list(process.chores.items()):
            if not process.is_dead and (name in names or not names):
                with suppress(OSError):  # A background thread logs it, and tries again.
                    self.run(process, name, chore)

    def tick(self, seconds: float) -> None:
        """A full disk or an outage lasts for a few ticks."""
        self.now_s += seconds
        self._lasting -= Counter(self._lasting.keys())
        if not self.running:
            self._sleeps = 0

    def sleep(self, seconds: float) -> None:
        """Whoever sleeps is waiting for another process, so the others' threads get a turn."""
        self._sleeps += 1
        self.troubles += len(self.running) > 1  # It may be waiting for the call that it holds up.
        assert self._sleeps < _MOST_SLEEPS, f"{self.running[-1].name} waits for ever"
        self.tick(max(seconds, _LEAST_SLEEP_S))
        if not self._is_asleep and self.may_commit():
            self._is_asleep = True
            for other in [process for process in self.processes if process is not self.running[-1]]:
                self.do_chores(other, ["polling the archive", "building states", "sending a heartbeat"])
            self._is_asleep = False
        self.stop_if_dead()

    def may_commit(self) -> bool:
        """If not, whoever tried would wait for a call that cannot go on until it has returned."""
        return not is_locked(self.state / layout.COMMIT_LOCK)

    @contextmanager
    def boundary(self, place: str, faults: Sequence[str], weight: float = 1) -> Iterator[str | None]:
        """Gives the fault that strikes here, if any. A crash comes just before the block or after it."""
        self.stop_if_dead()
        fault = self._draw(place, faults, weight)
        if fault not in CRASHES or self.rng.random() < 0.5:
            yield fault
        if fault in CRASHES:
            self.crash(self.running[-1], fault)
            raise Crash

    def crash(self, process: Process, fault: str) -> None:
        if fault == POWER_CUT:
            self.cut_power()
        else:
            self.end(process)

    def cut_power(self) -> None:
        self._is_dark = True
        self.end(*self.processes)

    def end(self, *processes: Process) -> None:
        for process in processes:
            process.is_dead = True
        self._bury()

    def stop_if_dead(self) -> None:
        if self.running[-1].is_dead:
            raise Crash

    def heal(self) -> None:
        self.fault_rate = 0
        self._lasting.clear()

    def count(self, event: str) -> None:
        self.counts[event] += 1
        self.note(f"! {event}")

    def note(self, line: str) -> None:
        self._trace("  " * len(self.running) + line)

    def close(self) -> None:
        self.end(*self.processes)
        self.disk.close()

    def _draw(self, place: str, faults: Sequence[str], weight: float) -> str | None:
        if lasting := [fault for fault in faults if self._lasting[fault]]:
            self.troubles += 1
            return lasting[0]
        for fault in faults if self.fault_rate else ():
            self.offered[name := f"{fault} at {place}"] += 1
            # Less likely each time, so that a place that is passed once gets its share.
            chance = self.fault_rate * weight * self._weights[fault] / math.sqrt(self.offered[name])
            if self.rng.random() < chance or (name == self._aim and not self.counts[name]):
                self.count(name)
                self.troubles += 1
                if fault in (FULL_DISK, TIME_OUT):
                    self._lasting[fault] = self.rng.choice([0, 0, 1, 3])
                return fault
        return None

    def _bury(self) -> None:
        for process in [one for one in self.processes if one.is_dead and one not in self.running]:
            self.processes.remove(process)
            for handle in process.handles:
                handle.close()
        if self._is_dark and not self.running:
            self._is_dark = False
            self.disk.cut_power()
            self.after_power_cut()
