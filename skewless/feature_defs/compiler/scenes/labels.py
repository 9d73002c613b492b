"""Compiles what turns a scene's winners into samples: impressions, labels and negative sampling."""

from collections.abc import Mapping
from dataclasses import dataclass

from skewless.errors import InputError
from skewless.feature_defs.compiler.sources import CheckedSource
from skewless.feature_defs.parsing import (
    AlreadyReported,
    ConfigEntry,
    ConfigPlace,
    Mistakes,
    Namespace,
    in_dependency_order,
)
from skewless.pipelines.aggregation.aggregates import AGGREGATES, aggregation
from skewless.pipelines.columns import BOOL, INT64, KEY_TYPES, STRING, TIMESTAMP, DataType
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import REQUEST_TIME, Expr, Impressions, Label, Negatives, Window

_REQUEST_ID_TYPES = (STRING, INT64)


@dataclass(frozen=True)
class LabelCompiler:
    """Compiles one scene's `impressions`, `labels` and `negatives`. `key` identifies a candidate."""

    scene: ConfigEntry
    columns: Namespace[DataType]
    key: tuple[str, ...]
    sources: Namespace[CheckedSource]
    mistakes: Mistakes

    def impressions(self) -> Impressions | None:
        if "labels" in self.scene and self.scene.get("labels") and "impressions" not in self.scene:
            self.mistakes.add(self.scene.place_of("labels"), "a scene with labels needs `impressions`")
        with self.mistakes.at(self.scene.place_of("impressions")):
            entry = self.scene["impressions"]
            impressions = self._events(entry)
            self._check_joins_on_identity(impressions, entry.place_of("source"), "impressions")
            request_time = self._request_time(entry, impressions)
            keep = impressions.columns.pick(entry.part("keep").places, self.mistakes)
            return Impressions(
                impressions.source, entry["within"], entry.get("early", 0), tuple(keep), request_time
            )
        return None

    def labels(self) -> Namespace[Label]:
        """Compiles the labels, each after the one that it names in `after`."""
        declared = self.scene.part("labels")
        unread_prefixes = ("",) if self.scene.is_broken("labels") else ()

        def earlier(name: str) -> list[str]:
            return [after] if (after := declared.part(name).get("after")) in declared else []

        order = in_dependency_order(declared, earlier, declared.place_of, self.mistakes)
        labels: Namespace[Label] = Namespace("label", dict.fromkeys(order), unread_prefixes)
        for name in order:
            with self.mistakes.at(declared.place_of(name)):
                entry = declared[name]
                labels.values[name] = (
                    self._event_label(entry, labels) if "source" in entry else self._column_label(entry)
                )
        return labels

    def negatives(self, labels: Namespace[Label]) -> Negatives | None:
        entry = self.scene.part("negatives")
        with self.mistakes.at(entry.place_of("label")):
            labels[entry["label"]]
            return Negatives(entry["label"], entry["rate"])
        return None

    @property
    def _impression_source(self) -> CheckedSource | None:
        return self.sources.values.get(self.scene.part("impressions").get("source"))

    def _events(self, entry: ConfigEntry) -> CheckedSource:
        with self.mistakes.at(entry.place_of("source")):
            checked = self.sources[entry["source"]]
            if checked.source.kind != "events":
                raise InputError(f"{checked.source.name!r} is a table, and this needs a source of events")
            return checked
        raise AlreadyReported

    def _check_joins_on_identity(self, checked: CheckedSource, place: ConfigPlace, what: str) -> None:
        self._check_joins(checked, dict.fromkeys(self.key, place), what)
        if checked.columns.values.get(REQUEST_ID) not in (None, *_REQUEST_ID_TYPES):
            self.mistakes.add(place, f"{REQUEST_ID!r} of {checked.source.name!r} must be string or int64")

    def _check_joins(self, checked: CheckedSource, places: Mapping[str, ConfigPlace], what: str) -> None:
        """Checks that the source has each of the columns to join on, with the type that the sample has."""
        for column, place in places.items():
            with self.mistakes.at(place):
                wanted = self._sample_type(column)
                try:
                    given = checked.columns[column]
                except InputError as error:
                    raise InputError(f"{what} join on {column!r}: {error}") from error
                if given != wanted and column != REQUEST_ID:
                    source = checked.source.name
                    raise InputError(
                        f"{what} join on {column!r}, which is {wanted} here but {given} in {source!r}"
                    )
                if given not in KEY_TYPES:
                    raise InputError(f"{what} cannot join on {column!r}, which is {given}")

    def _sample_type(self, column: str) -> DataType:
        """Returns the type of a sample's column, which is the scene's or else the impression's."""
        if column in self.columns or self.columns.unread_prefixes:
            return self.columns[column]
        if self._impression_source is None:
            raise AlreadyReported
        return self._impression_source.columns[column]

    def _request_time(self, entry: ConfigEntry, impressions: CheckedSource) -> str | None:
        if REQUEST_TIME not in entry and REQUEST_TIME not in impressions.columns:
            return None
        with self.mistakes.at(entry.place_of(REQUEST_TIME)):
            column = entry.get(REQUEST_TIME, REQUEST_TIME)
            if (type := impressions.columns[column]) not in (TIMESTAMP, INT64):
                raise InputError(
                    f"{column!r} is {type}; the request's time is a timestamp or int64 milliseconds"
                )
            return column
        return None

    def _column_label(self, entry: ConfigEntry) -> Label:
        if (
            self._impression_source is None
            or (of := self._impression_source.typed(entry, "of", self.mistakes)) is None
        ):
            raise AlreadyReported
        return Label(INT64 if of.type == BOOL else of.type, of=of)

    def _event_label(self, entry: ConfigEntry, labels: Namespace[Label]) -> Label:
        with self.mistakes.at(entry.place_of("after")):
            labels[entry["after"]]
        events = self._events(entry)
        if "match" in entry:
            self._check_joins(events, entry.part("match").places, "labels")
        else:
            self._check_joins_on_request(events, entry.place_of("source"))
        where, of = (
            events.typed(entry, "where", self.mistakes, BOOL),
            events.typed(entry, "of", self.mistakes),
        )
        return Label(
            _value_type(entry, of),
            events.source,
            entry["within"],
            entry.get("early", 0),
            tuple(entry.part("match")),
            entry.get("after"),
            where,
            entry.get("agg"),
            of,
        )

    def _check_joins_on_request(self, events: CheckedSource, place: ConfigPlace) -> None:
        self._check_joins_on_identity(events, place, "labels")
        for checked in (events, self._impression_source):
            if checked and REQUEST_ID not in checked.columns and not checked.columns.unread_prefixes:
                fix = "declare it, or name other columns with `match`"
                self.mistakes.add(
                    place, f"labels join on {REQUEST_ID!r}, which {checked.source.name!r} lacks; {fix}"
                )


def _value_type(entry: ConfigEntry, of: Expr | None) -> DataType:
    if "agg" not in entry:
        if "of" in entry:
            raise InputError("`of` needs `agg`, such as sum, to make one value of the matching events")
        return INT64
    if "of" in entry and of is None:
        raise AlreadyReported
    if any(option.default is None for option in AGGREGATES[entry["agg"]].options.values()):
        raise InputError(f"{entry['agg']} needs options, which a label does not take")
    return aggregation(entry["agg"], Window(None), of=of).type
