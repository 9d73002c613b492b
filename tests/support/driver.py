"""A `Runtime` that takes and gives plain Python values, for the scene `feed` of the online tests."""

from skewless.offline.lookup.state_reader import StateReader
from skewless.offline.lookup.winners import rebuild_winners
from skewless.online.ingest.bulk_load import HistoryPart
from skewless.online.ingest.corrections.loaded_files import FileListing
from skewless.online.serving.arguments import candidate_columns, request_columns, win_columns, winner_rows
from skewless.online.serving.runtime import Runtime
from skewless.pipelines.columns.arrow import to_arrow
from skewless.pipelines.intake.file_times import FileTimes
from skewless.pipelines.intake.source_intake import source_rows


def clicks(*ids, item=1, t=10):
    return [{"e": e, "item": item, "t": t} for e in ids]


class Driver(Runtime):
    def __init__(self, plan, *arguments, **options):
        super().__init__(plan, *arguments, **options)
        self.plan = plan

    def send(self, offsets=None, **rows):
        return self.ingest_all(self._typed(rows), offsets)

    def load(self, **rows):
        return self.load_parts([rows])

    def load_parts(self, parts):
        typed = [HistoryPart(*batch) for rows in parts for batch in self._typed(rows)]
        return self.state.materialize(lambda: typed, {}).applied

    def restate(self, **rows):
        """Loads the rows as all that the files of their sources have."""
        typed = [HistoryPart(*batch) for batch in self._typed(rows)]
        listings = {leaf.name: FileListing([FileTimes.of("a file", own.time_ms)]) for leaf, own, *_ in typed}
        return self.state.materialize(lambda: typed, listings).counts

    def expire(self):
        return self.state.expire()

    def call(self, *items, request_id="r", deadline=None):
        scene = self.plan.scene("feed")
        columns, length = candidate_columns(scene, {"item": list(items)})
        return self.request(
            scene, columns | request_columns(scene, {"device": "ios"}), length, request_id, deadline
        )

    def served(self, feature="clicks_1h", item=1):
        return values(self.call(item).columns[feature])[0]

    def win(self, token, places, **given):
        parsed_token = self.parsed_token(token)
        rows = winner_rows(places, parsed_token.length)
        self.won_by_token(parsed_token, rows, win_columns(parsed_token.scene, given, len(rows)))

    def _typed(self, rows):
        leaves = {name: self.plan.source(name) for name in rows}
        return [(leaf, source_rows(leaf, rows[name]).rows) for name, leaf in leaves.items()]


def values(column):
    return to_arrow(column).to_pylist()


def winners_in(state):
    """Of each plan that served, the oldest first."""
    reader = StateReader(state)
    return [rebuild_winners(reader, logs) for logs in reader.logs("feed")]
