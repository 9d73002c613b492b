"""Judges a finished run by the slow reference, and by what the clients were told."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

from skewless.offline.lookup.history import History
from skewless.offline.lookup.state_reader import StateReader
from skewless.offline.lookup.winners import LoggedWins
from skewless.offline.samples.build import build_samples
from skewless.pipelines.formats.state_folder import layout
from tests.reference.features import Request, Row
from tests.reference.samples import reference_samples
from tests.simulation.promises import Answer, Promises, Win
from tests.simulation.traffic import DAY_MS, JOIN, SCENE, Traffic, plans
from tests.support.driver import values
from tests.support.runtimes import plain_columns

_IDS_KEPT_MS = 2 * DAY_MS  # The longest window over the clicks, rounded up. A later repeat changes no answer.


class Oracle:
    """It takes only the order of commits from the archive. The rows' values are those that were sent."""

    def __init__(self, state: Path, traffic: Traffic, promises: Promises, counts: Counter) -> None:
        self._state, self._reader = state, StateReader(state)
        self._traffic, self._promises, self._counts = traffic, promises, counts
        self._commit_ms = self._reader.commit_times()
        self._commits: dict[int, list[int]] = defaultdict(list)
        for source in traffic.rows:
            if len(rows := self._reader.archived(plans()[0].source(source))):
                for serial, commit in zip(values(rows.columns["n"]), rows.commit.tolist(), strict=True):
                    self._commits[serial].append(commit)
        self._refunds = self._reader.archived(plans()[0].source("refunds"))

    def judge(self, rng: Random) -> None:
        self._check_batches()
        self._check_repeats()
        self._check_quarantine()
        self._check_restatements()
        for answer in self._promises.answers:
            self._check_freshness(answer)
            self._check_values(answer)
        self._check_samples(self._logged_wins(), rng)

    def _check_batches(self) -> None:
        archived, sendings = self._commits.keys(), self._promises.sendings
        offers = Counter(
            n for sending in sendings if sending.outcome != "refused" for n in {*sending.serials}
        )
        assert not (extra := archived - offers), f"refused, yet committed: rows {extra}"
        assert not (lost := self._promises.consumed - archived), f"the offset is past lost rows: {lost}"
        for sending in sendings:
            lost = set(sending.serials) - archived
            assert sending.outcome != "done" or not lost, f"acknowledged, yet lost: rows {lost}"
            if sending.outcome == "crashed":
                own = {n for n in sending.serials if offers[n] == 1} & archived
                assert not (own and lost), f"half a batch was committed: rows {own} without {lost}"
                self._counts["crashed batch kept" if own else "crashed batch absent"] += bool(own or lost)

    def _check_repeats(self) -> None:
        for source in ("clicks", "shows"):
            for row in self._traffic.rows[source]:
                for commit in self._commits.get(row["n"], [])[1:]:
                    latest_ms = max(ms for number, ms in self._commit_ms.items() if number <= commit)
                    is_forgotten = source == "clicks" and latest_ms - row["t"] >= _IDS_KEPT_MS
                    assert is_forgotten, f"counted twice: row {row['n']}, again in commit {commit}"

    def _check_quarantine(self) -> None:
        path = self._state / layout.QUARANTINE
        *lines, _torn = (path.read_bytes() if path.exists() else b"").split(b"\n")
        kept = {json.loads(line)["row"]["n"] for line in lines}
        assert not (lost := self._promises.set_aside - kept), f"set aside, yet lost: rows {lost}"

    def _check_restatements(self) -> None:
        outcomes, version = (
            self._promises.restatements,
            self._refunds_version(max(self._commit_ms, default=0)),
        )
        done = max((number for number, outcome in outcomes.items() if outcome == "done"), default=0)
        assert version >= done, f"acknowledged, yet lost: restatement {done}"
        self._counts["rows retracted"] += self._refunds.retracted is not None

    def _refunds_version(self, pin: int) -> int:
        """The version of the refunds' file that the archive holds as of a pin."""
        rows, versions = self._refunds, [sorted(row["n"] for row in rows) for rows in self._traffic.refunds]
        seen = rows.columns["n"].values[(rows.commit <= pin) & (pin < rows.retracted_by)] if len(rows) else []
        assert sorted(seen) in versions, f"half a restatement was committed: rows {seen}"
        return versions.index(sorted(seen))

    def _check_freshness(self, answer: Answer) -> None:
        call = answer.call
        assert call.time_ms == answer.clock_ms, f"{call.request_id} has another time than its server's"
        if answer.is_final:
            assert call.pin == max(self._commit_ms, default=0), f"{call.request_id} has not caught up"
        if call.degraded:
            self._counts["request degraded"] += 1
            return
        least_pin = max([answer.least_pin, *(self._commits[n][0] for n in answer.seen)])
        assert call.pin >= least_pin, f"stale: {call.request_id} saw commit {call.pin}, after {least_pin}"
        assert call.pin in (0, *self._commit_ms), f"{call.request_id} saw a commit that is lost"

    def _check_values(self, answer: Answer) -> None:
        call = answer.call
        visible = {n for n, commits in self._commits.items() if commits[0] <= call.pin}
        history = {
            source: [Row(row, row["t"], row["t"]) for row in rows if row["n"] in visible]
            for source, rows in self._traffic.rows.items()
        }
        refunds = self._traffic.refunds[self._refunds_version(call.pin)]
        history["refunds"] = [Row(row, row["t"], row["t"]) for row in refunds]
        for item, served in zip(answer.items, answer.rows, strict=True):
            columns = {"user": answer.user, "item": item, "request_time": call.time_ms}
            request = Request(call.scene, history, columns)
            right = {name: request[name] for name in served}
            assert served == right, f"wrongly served: {call.request_id} got {served}, not {right}"

    def _logged_wins(self) -> dict[tuple[str, int], Win]:
        logged = set()
        for wins in map(LoggedWins.of, self._reader.logs(SCENE)):
            logged.update(zip(values(wins.request_id), values(wins.column("item")), strict=True))
        sent = {win.identity: win for win in self._promises.wins}
        acknowledged = {win.identity for win in self._promises.wins if win.is_flushed}
        assert not (lost := acknowledged - logged), f"flushed, yet lost: wins {lost}"
        assert not (extra := logged - sent.keys()), f"logged, yet never sent: wins {extra}"
        return {identity: win for identity, win in sent.items() if identity in logged}

    def _check_samples(self, wins: dict[tuple[str, int], Win], rng: Random) -> None:
        rows, plan = self._traffic.rows, plans()[0]
        if not (rows["shows"] and rows["clicks"]):
            return
        until_ms = rng.choice([self._traffic.now_ms, *[self._traffic.now_ms + 9 * DAY_MS] * 3])
        files = {**rows, "clicks": rows["clicks"] * 2}
        history = History(plan, {source: rng.sample(part, len(part)) for source, part in files.items()})
        samples = build_samples(plan, SCENE, history, state=self._state, until_ms=until_ms)

        requests = [
            {"request_id": id, "item": item, "user": win.answer.user, "t": win.answer.call.time_ms}
            for (id, item), win in wins.items()
        ]
        expected, left_out, _ = reference_samples(JOIN, requests, rows, until_ms, ["clicked"])
        summary = samples.summary
        assert summary["left_out"] == left_out, f"the books say {summary['left_out']}, not {left_out}"
        assert summary["impressions"] == len(rows["shows"]) == len(samples.table) + sum(left_out.values())
        self._counts.update({f"left out as {reason}": count for reason, count in left_out.items()})

        columns = plain_columns(samples.table, samples.table.column_names)
        found = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        found = {(sample["request_id"], sample["item"]): sample for sample in found}
        for right in expected:
            identity = right["request_id"], right["item"]
            assert identity in found, f"no sample of {identity}"
            self._check_sample(found[identity], right, wins[identity])

    def _check_sample(self, sample: dict, joined: dict, win: Win) -> None:
        right = {name: joined[name] for name in ("user", "request_time", "clicked")}
        right["impression_time"] = joined["t"]
        right |= {name: win.answer.rows[win.place][name] for name in plans()[0].scene(SCENE).features}
        assert sample["verified"], f"unverified, though its values were logged: {sample}"
        assert sample.items() >= right.items(), f"wrong sample: {sample} should have {right}"
        self._counts["sample verified"] += 1
