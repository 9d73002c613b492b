"""What the servers told their clients during a run, which the state must bear out afterwards."""

from dataclasses import dataclass, field

from skewless.online.stage_logs.call import SceneCall


@dataclass(eq=False)
class Sending:
    """A batch of rows. If its process "crashed", the client cannot know whether it was committed."""

    serials: list[int]
    outcome: str = "refused"


@dataclass(eq=False)
class Answer:
    """A request and what it was served. It must not be older than `least_pin`, nor lack any of `seen`."""

    user: str
    items: list[int]
    least_pin: int
    seen: frozenset[int]
    clock_ms: int
    call: SceneCall | None = None
    rows: list[dict] = field(default_factory=list)
    is_final: bool = False


@dataclass(eq=False)
class Win:
    """Once it `is_flushed` it must give a verified sample, whatever became of the process that served."""

    answer: Answer
    place: int
    is_flushed: bool = False

    @property
    def identity(self) -> tuple[str, int]:
        return self.answer.call.request_id, self.answer.items[self.place]


@dataclass
class Promises:
    """`consumed` are the rows before the stored offset, and `set_aside` the bad rows that were accepted.

    `restatements` has the outcome of loading each version of the refunds.
    """

    sendings: list[Sending] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    wins: list[Win] = field(default_factory=list)
    consumed: set[int] = field(default_factory=set)
    set_aside: set[int] = field(default_factory=set)
    restatements: dict[int, str] = field(default_factory=dict)
