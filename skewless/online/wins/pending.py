"""Served values that wait for their win, within a bound on memory."""

import threading
from collections import OrderedDict

from skewless.online.served import Call
from skewless.pipelines.column import Column

PENDING_BYTES = 256 << 20

_COLUMN_OVERHEAD_BYTES = 400  # What Python spends on a column, its arrays and its place in a dict.


class Pending:
    """Safe to share between threads. When it is full, calls that have had a win go first, then the oldest."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._calls: OrderedDict[int, tuple[Call, int]] = OrderedDict()
        self._lock = threading.Lock()
        self.bytes = 0

    def __len__(self) -> int:
        return len(self._calls)

    def add(self, call: Call) -> None:
        size = sum(map(_bytes_of, call.columns.values()), len(call.request_id))
        with self._lock:
            self.bytes += size - self._calls.get(call.number, (call, 0))[1]
            self._calls[call.number] = call, size
            while self.bytes > self._max_bytes:
                self.bytes -= self._calls.popitem(last=False)[1][1]

    def won(self, number: int) -> Call | None:
        """The call stays while there is room, since its win may come again."""
        with self._lock:
            if number not in self._calls:
                return None
            self._calls.move_to_end(number, last=False)
            return self._calls[number][0]


def _bytes_of(column: Column) -> int:
    size = _COLUMN_OVERHEAD_BYTES + len(column.valid) + column.values.nbytes + column.offsets.nbytes
    return sum(map(_bytes_of, column.children), size) if column.children else size
