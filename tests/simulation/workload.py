"""What clients and operators do to a few servers, in an order that the seed decides."""

from dataclasses import dataclass, field
from random import Random

from skewless.errors import Fenced
from skewless.online.serving.arguments import candidate_columns, request_columns, winner_rows
from skewless.online.serving.runtime import Runtime
from skewless.online.state.clocks import SKEW_MS, WILD_MS, WrongClock
from skewless.pipelines.intake.values.bad_values import BadRow
from tests.simulation.machine import CRASHES, Machine, Process
from tests.simulation.promises import Answer, Promises, Sending, Win
from tests.simulation.stores import STALL_S
from tests.simulation.traffic import DAY_MS, HOUR_MS, ITEMS, SCENE, USERS, Traffic, plans
from tests.support.driver import Driver, values

PARTITION = ("shows", 0)

_UNKNOWN = object()
_SKEWS_MS = [-2 * DAY_MS, -HOUR_MS, -SKEW_MS, -5, 0, 5, 5000, WILD_MS, HOUR_MS, 365 * DAY_MS]


@dataclass(eq=False)
class Server:
    """`seen` are the rows that its requests must reflect. `unflushed` is what its log has yet to write."""

    process: Process
    runtime: Driver | None = None
    skew_ms: int = 0
    offset: object = _UNKNOWN
    pin: int = 0
    is_serving: bool = False
    seen: set[int] = field(default_factory=set)
    unflushed: list[Win] = field(default_factory=list)


class Workload:
    def __init__(self, machine: Machine, store: str | None) -> None:
        self._machine, self._store = machine, store
        self._rng: Random = machine.rng
        self.traffic = Traffic(self._rng, machine.count)
        self.promises = Promises()
        self._servers: list[Server] = []
        self._most_servers = self._rng.choice([1, 2, 3])
        self._plans = plans()[: self._rng.choice([1, 2, 2])]
        self._tokens: list[tuple[Server, Answer, str]] = []

    def play(self) -> None:
        weights = {
            self._ingest: 18, self._consume: 10, self._load: 3, self._request: 22, self._win_by_token: 10,
            self._flush: 14, self._tend: 4, self._expire: 3, self._jump_clock: 6,
            self._restate: 8, self._stop: 1, self._crash: 2,
        }  # fmt: skip
        for _ in range(8):  # So that the first steps have rows to send.
            self.traffic.advance()
        for _ in range(self._rng.choice([8, 12, 16, 40])):
            self._machine.tick(self._rng.choice([0.001, 0.1, 2]))
            self.traffic.advance()
            if len(self._live()) < self._rng.randint(1, self._most_servers):
                self._start()
            if live := self._live():
                [step] = self._rng.choices(list(weights), list(weights.values()))
                step(self._rng.choice(live))

    def meanwhile(self, chance: float) -> None:
        """In the middle of one call, makes another: from a second thread, or in another process."""
        machine, rng = self._machine, self._rng
        if len(machine.running) > 1 or not machine.fault_rate or rng.random() > chance or not self._live():
            return
        server = rng.choice(self._live())
        steps = [self._ingest, self._consume] if machine.may_commit() else []
        if not server.is_serving:  # That request may be holding the lock of the cache.
            steps.append(self._request)
        if steps:
            machine.count("calls overlap")
            rng.choice(steps)(server)

    def finish(self) -> None:
        """Once the faults end, the servers must recover by themselves, and so must one after a power cut."""
        self._machine.heal()
        for server in self._servers:
            server.skew_ms = 0
        for server in self._live() * 2:
            self._machine.tick(2)
            self._tend(server)
        for server in self._live():
            self._serve_everything(server)
            if self._rng.random() < 0.8:
                self._flush(server)
        self._machine.cut_power()
        self._start()
        assert self._live(), "the state does not open"
        self._serve_everything(server := self._live()[0])
        self._run(server, "offsets", lambda: self._note_consumed(server.runtime))

    def _live(self) -> list[Server]:
        return [server for server in self._servers if server.runtime and not server.process.is_dead]

    def _run(self, server: Server, name: str, work) -> str:
        try:
            return self._machine.run(server.process, name, work)
        except WrongClock as error:
            assert not -SKEW_MS <= server.skew_ms <= WILD_MS, f"a good clock is refused: {error}"
            self._machine.count(f"a {'wild' if server.skew_ms > 0 else 'slow'} clock is refused")
            return "refused"

    def _start(self) -> None:
        plan = self._rng.choice(self._plans)
        skew_ms = self._rng.choice([0, 0, -SKEW_MS, WILD_MS]) if self._machine.fault_rate else 0
        server = Server(self._machine.start(f"server {len(self._servers)}"), skew_ms=skew_ms)
        self._servers.append(server)

        def open_state() -> None:
            server.runtime = Driver(
                plan,
                self._machine.state,
                lambda: self.traffic.now_ms + server.skew_ms,
                store=self._store,
            )

        if self._run(server, f"open with plan {plans().index(plan)}", open_state) == "refused":
            self._machine.end(server.process)

    def _stop(self, server: Server) -> None:
        server.process.chores.clear()
        self._flush(server, Runtime.close)
        self._machine.end(server.process)

    def _crash(self, server: Server) -> None:
        self._machine.count(f"{(fault := self._rng.choice(CRASHES))} between calls")
        self._machine.crash(server.process, fault)

    def _tend(self, server: Server) -> None:
        self._machine.do_chores(server.process)

    def _expire(self, server: Server) -> None:
        def expire() -> None:
            if server.runtime.expire():
                self._machine.count("keys expire")

        self._run(server, "expire", expire)

    def _jump_clock(self, server: Server) -> None:
        """Either time passes for everyone, or one server's clock goes wrong or is set right."""
        if self._rng.random() < 0.3:
            self.traffic.now_ms += self._rng.choice([HOUR_MS, 4 * DAY_MS])
            return
        skew_ms = self._rng.choice(_SKEWS_MS)
        self._machine.count(f"clock jumps {'forward' if skew_ms > server.skew_ms else 'back'}")
        server.skew_ms = skew_ms

    def _ingest(self, server: Server) -> None:
        sources = self._rng.choice([["clicks"], ["clicks"], ["items"], ["clicks", "items"]])
        if self._rng.random() < 0.2:
            self._set_aside(server)
        rows = {source: rows for source in sources if (rows := self.traffic.deliver(source))}
        self._send(server, "ingest", rows, lambda: server.runtime.send(**rows))

    def _set_aside(self, server: Server) -> None:
        row = self.traffic.bad_row()
        bad = [BadRow("row 1", "t", "is not a time", row)]
        if self._run(server, "set aside", lambda: server.runtime.set_aside("clicks", bad)) == "done":
            self.promises.set_aside.add(row["n"])

    def _consume(self, server: Server) -> None:
        """Every server reads the one partition, as consumers do that have not heard of a rebalance."""

        def ask() -> None:
            server.offset = server.runtime.offsets().get(PARTITION)

        if server.offset is _UNKNOWN and self._run(server, "offsets", ask) != "done":
            return
        old = server.offset
        shows = self.traffic.rows["shows"][old or 0 :][: self._rng.randint(1, 6)]
        new = (old or 0) + len(shows)

        def send() -> None:
            server.runtime.send({PARTITION: (old, new)}, shows=shows)
            server.offset = new

        if shows:
            try:
                self._send(server, "consume", {"shows": shows}, send)
            except Fenced:
                self._machine.count("stale consumer fenced")
                server.offset = _UNKNOWN

    def _load(self, server: Server) -> None:
        rows = {source: self.traffic.history(source) for source in self.traffic.rows}
        halves = [
            {source: [row for row in part if row["n"] % 2 == half] for source, part in rows.items()}
            for half in (0, 1)
        ]
        parts = self._rng.choice([[rows], halves])
        self._send(server, "load", rows, lambda: server.runtime.load_parts(parts))

    def _restate(self, server: Server) -> None:
        rows, version = self.traffic.restate(), len(self.traffic.refunds) - 1
        outcome = self._run(server, f"restate {version}", lambda: server.runtime.restate(refunds=rows))
        self.promises.restatements[version] = outcome

    def _send(self, server: Server, name: str, rows: dict[str, list[dict]], work) -> None:
        if server.process.is_dead:
            return
        sending = Sending([row["n"] for part in rows.values() for row in part])
        self.promises.sendings.append(sending)
        troubles = self._machine.troubles
        sending.outcome = self._run(server, f"{name} {sending.serials}", work)
        # While the store fails, a load is acknowledged once it is archived, and is seen later.
        if sending.outcome == "done" and (name != "load" or troubles == self._machine.troubles):
            server.seen.update(sending.serials)

    def _request(self, server: Server) -> None:
        rng = self._rng
        answer = self._ask(server, rng.choice(USERS), rng.sample(ITEMS, rng.randint(1, 2)))
        if answer is not None and rng.random() < 0.4:
            self._tokens.append((server, answer, server.runtime.token(answer.call)))
        elif answer is not None:
            places = winner_rows([rng.randrange(len(answer.items))], len(answer.items))
            self._win(server, answer, places[0], lambda: server.runtime.won(answer.call, places, {}))

    def _ask(self, server: Server, user: str, items: list[int]) -> Answer | None:
        scene, request_id = server.runtime.plan.scene(SCENE), f"r{self._rng.getrandbits(40)}"
        columns, length = candidate_columns(scene, {"item": items})
        columns |= request_columns(scene, {"user": user})
        answer = Answer(user, items, server.pin, frozenset(server.seen), self.traffic.now_ms + server.skew_ms)

        def ask() -> None:
            deadline = self._machine.now_s + STALL_S / 2
            answer.call = server.runtime.request(scene, columns, length, request_id, deadline)

        server.is_serving = True
        outcome = self._run(server, f"request {request_id}", ask)
        server.is_serving = False
        if outcome != "done":
            return None
        served = {name: values(answer.call.columns[name].broadcast(length)) for name in scene.features}
        answer.rows = [dict(zip(served, row, strict=True)) for row in zip(*served.values(), strict=True)]
        self._machine.note(f"  pin {answer.call.pin}: {answer.rows}")
        server.pin = max(server.pin, answer.call.pin)
        self.promises.answers.append(answer)
        return answer

    def _win_by_token(self, server: Server) -> None:
        """Wins come late, in any order, to any server, and some of them twice."""
        if not self._tokens:
            self._request(server)
            return
        origin, answer, token = entry = self._rng.choice(self._tokens)
        if self._rng.random() < 0.7:
            self._tokens.remove(entry)
        if origin.process.is_dead:
            self._machine.count("a win outlives the server of its request")
        self._win(server, answer, 0, lambda: server.runtime.win(token, [0]))

    def _win(self, server: Server, answer: Answer, place: int, work) -> None:
        self.promises.wins.append(win := Win(answer, place))
        self.traffic.show(answer.call.request_id, answer.user, answer.items[place], answer.call.time_ms)
        if self._run(server, f"win {answer.call.request_id}", work) == "done":
            server.unflushed.append(win)

    def _flush(self, server: Server, how=Runtime.flush) -> None:
        """A win is acknowledged once a flush has returned, or a close that counts no record as lost."""
        wins, troubles = list(server.unflushed), self._machine.troubles
        outcome = self._run(server, how.__name__, lambda: how(server.runtime))
        has_lost = server.runtime.stats()["records_failed"]
        assert not has_lost or self._machine.troubles > troubles, "log records were lost to no fault"
        if outcome == "done" and not has_lost:
            del server.unflushed[: len(wins)]
            for win in wins:
                win.is_flushed = True

    def _serve_everything(self, server: Server) -> None:
        answer = self._ask(server, self._rng.choice(USERS), ITEMS)
        assert answer is not None, f"{server.process.name} does not recover"
        answer.is_final = True

    def _note_consumed(self, runtime: Runtime) -> None:
        shows = self.traffic.rows["shows"][: runtime.offsets().get(PARTITION, 0)]
        self.promises.consumed = {row["n"] for row in shows}
