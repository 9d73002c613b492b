"""Takes wins by token, and gets each the values that were served if any process still has them.

A win for another process is logged at once with its identities alone, and forwarded. That process logs it
again in full, and samples prefer the full record. If it dies first, the sample is left unverified, or is lost
with its request's record if that was not yet written.
"""

import struct
import threading
from collections import Counter
from collections.abc import Mapping

from skewless.feature_defs.plan import Plan
from skewless.online.served import Call
from skewless.online.stage_log import StageLog
from skewless.online.state_folder import StateFolder
from skewless.online.wins.mailbox import Mailbox, send
from skewless.online.wins.pending import Pending
from skewless.online.wins.tokens import Ticket, Tokens
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import INT64
from skewless.pipelines.kernel import Ints
from skewless.pipelines.records.columnar import decode_columns, encode_column

_FORWARDED = struct.Struct("<qq")  # Call and winners. Their places follow, then their values in name order.


class WinDesk:
    """Safe to share between threads."""

    def __init__(self, folder: StateFolder, plan: Plan, log: StageLog, pending_bytes: int) -> None:
        self._folder, self._log = folder, log
        self._tokens = Tokens(folder.secret, folder.process, plan, folder.plan)
        self._pending = Pending(pending_bytes)
        self._mailbox = Mailbox(folder.presence_path(folder.process, plan.fingerprint))
        self._collecting = threading.Lock()
        self._counting = threading.Lock()
        self._counts = Counter(matched=0, forwarded=0, values_gone=0)

    def token(self, call: Call) -> str:
        self._pending.add(call)
        return self._tokens.write(call)

    def ticket(self, token: str) -> Ticket:
        return self._tokens.read(token)

    def won(self, ticket: Ticket, winners: Ints, values: Mapping[str, Column]) -> None:
        if not len(winners):
            return
        is_own = ticket.process == self._folder.process
        if is_own and (call := self._pending.won(ticket.call)) is not None:
            self._log_in_full(call, winners, values)
            return
        columns = (Column.ints(winners), *(values[name] for name in sorted(ticket.scene.win)))
        message = b"".join((_FORWARDED.pack(ticket.call, len(winners)), *map(encode_column, columns)))
        forwarded = not is_own and send(self._folder.presence_path(ticket.process, ticket.plan), message)
        # A process that was killed may have taken the request's record with it.
        self._log.bare_wins(ticket, winners, values, stand_in=not (forwarded or is_own))
        self._count("forwarded" if forwarded else "values_gone")

    def collect(self) -> None:
        """Logs the wins that other processes have forwarded."""
        with self._collecting:
            for message in self._mailbox.collect():
                number, count = _FORWARDED.unpack_from(message)
                if (call := self._pending.won(number)) is None:
                    self._count("values_gone")
                    continue
                types = dict(sorted(call.scene.win.items()))
                shapes = [(type, count) for type in (INT64, *types.values())]
                winners, *values = decode_columns(message[_FORWARDED.size :], shapes)
                self._log_in_full(call, winners.values, dict(zip(types, values, strict=True)))

    def stats(self) -> dict[str, int]:
        with self._counting:
            return {**self._counts, "pending": len(self._pending), "pending_bytes": self._pending.bytes}

    def close(self) -> None:
        try:
            self.collect()
        finally:
            self._mailbox.close()

    def _log_in_full(self, call: Call, winners: Ints, values: Mapping[str, Column]) -> None:
        self._log.wins(call.scene, call.number, call.request_id, call.columns, winners, values)
        self._count("matched")

    def _count(self, outcome: str) -> None:
        with self._counting:
            self._counts[outcome] += 1
