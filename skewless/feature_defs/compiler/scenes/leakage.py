"""Refuses definitions under which training would see a label before serving could.

A log row that holds its own outcome, such as an impression with a `click` column, was completed after its
time. Unless its source declares `arrival` or `delay`, a backfill sees that outcome from the row's time on.

1. Find the *outcomes*: the raw fields of impression rows that a label is made of.
2. Find the *uses*: the raw fields behind each stored feature and fitted transform that a scene needs.
3. Report each source with no declared arrival through which a use meets an outcome.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from skewless.feature_defs.compiler.scenes.source_overlap import RowFilter, exclude_each_other, share_data
from skewless.feature_defs.parsing import ConfigEntry, Mistakes
from skewless.feature_defs.plan import Plan
from skewless.pipelines.execution import Fit
from skewless.pipelines.intake import exploded_paths, loose_name, raw_paths, within
from skewless.pipelines.joins import REQUEST_ID
from skewless.pipelines.specs import Aggregation, Label, Scene, Source, direct_inputs, names_in, upstream_of


class _LabelFields(NamedTuple):
    """The raw `fields` of the impression rows that decide one label. `label` names it in messages."""

    label: str
    impressions: Source
    fields: set[str]


class _Use(NamedTuple):
    """The `columns` that a feature or fitted transform reads from some rows. `user` names it in messages."""

    user: str
    rows: RowFilter
    columns: list[str]


def refuse_leakage(
    plan: Plan, fits: Mapping[str, Fit], sources: ConfigEntry, scenes: ConfigEntry, mistakes: Mistakes
) -> None:
    """Reports each source through which a label leaks into a feature, and each label made of scene columns.

    `sources` and `scenes` are the declarations. Only those tell `delay: 0s` from no `delay` at all.
    """
    outcomes = [outcome for scene in plan.scenes.values() for outcome in _outcomes(plan, scene)]
    outcomes_by_source = {
        name: [outcome for outcome in outcomes if _share_data(plan, plan.sources[name], outcome.impressions)]
        for name in plan.locations
        if "arrival" not in sources[name] and "delay" not in sources[name]
    }
    for use in _uses(plan, fits) if any(outcomes_by_source.values()) else ():
        leaf = use.rows.leaf
        for outcome in outcomes_by_source.get(leaf.name, ()):
            if field := _outcome_seen(use, outcome):
                mistakes.add(sources.place_of(leaf.name), _missing_delay_message(use, field, outcome))
                del outcomes_by_source[leaf.name]  # One `delay` fixes all the features of a source.
                break
    for scene in plan.scenes.values():
        for label, message in _labels_among_inputs(scene):
            mistakes.add(scenes[scene.name].part("labels").place_of(label), message)


def _missing_delay_message(use: _Use, field: str, outcome: _LabelFields) -> str:
    time = "give this table a `time` and " if use.rows.leaf.is_timeless else ""
    return (
        f"leakage: {use.user} reads {field!r}, which gives {outcome.label}, so training would see each "
        f"outcome before it happened; {time}add `delay: 1h` to this source, with the time that an outcome "
        "takes to be known. `arrival: COLUMN` also works, and `delay: 0s` says that it is known at once"
    )


def _share_data(plan: Plan, first: Source, second: Source) -> bool:
    return first.name == second.name or share_data(plan.locations[first.name], plan.locations[second.name])


def _outcomes(plan: Plan, scene: Scene) -> Iterator[_LabelFields]:
    """Yields the raw fields of the impression rows that each of the scene's labels is made of."""
    for impressions in scene.impressions.source.leaves if scene.impressions else ():
        # These are known before the outcome, as `item_id` is in `contains(clicked_ids, item_id)`.
        known = _fields(impressions, impressions.columns.keys() & {REQUEST_ID, *scene.key, *scene.request})
        for name, label in scene.labels.items():
            if fields := _label_fields(plan, scene, impressions, label):
                yield _LabelFields(
                    f"the label {name!r} of scene {scene.name!r}", impressions, fields - known or fields
                )


def _label_fields(plan: Plan, scene: Scene, impressions: Source, label: Label) -> set[str]:
    """Returns the fields of an impression's own row that decide the label.

    A label with a `source` has such fields only if its events are the impressions' own rows, read with the
    impressions' times.
    """
    if label.source is None:
        return _fields(impressions, names_in(label.of))
    assert scene.impressions is not None
    times = [impressions.time.column if impressions.time else None, scene.impressions.request_time]
    impression_time = _fields(impressions, filter(None, times))
    impression_filters = [RowFilter(leaf).conditions.values() for leaf in scene.impressions.source.leaves]
    fields: set[str] = set()
    for leaf in label.source.leaves:
        events = RowFilter(leaf, label.where)
        is_at_impression = leaf.time is not None and _fields(leaf, [leaf.time.column]) <= impression_time
        if (
            is_at_impression
            and _share_data(plan, leaf, impressions)
            and not exclude_each_other(events, RowFilter(impressions))
        ):
            fields |= _fields(leaf, names_in(label.of)) | _other_lists(leaf, impressions)
            for written, raw in events.conditions.items():
                if not all(raw in tests for tests in impression_filters):  # Else it tells no outcome.
                    fields |= _fields(leaf, names_in(written))
    return fields


def _uses(plan: Plan, fits: Mapping[str, Fit]) -> Iterator[_Use]:
    """Yields what is read by each stored feature and fitted transform that some scene needs."""
    needed = {
        name
        for scene in plan.scenes.values()
        for feature in scene.derived.keys() & plan.features.keys()
        for name in plan.features[feature].fitted
    }
    needs = {name: list(fit.depends_on) for name, fit in fits.items()}
    needed |= {other for name in needed for other in upstream_of(needs, name)}
    for scene in plan.scenes.values():
        yield from _stored_uses(scene)
    for fit in (fit for name, fit in fits.items() if name in needed):
        if isinstance(fit.rows, Scene):
            yield from _stored_uses(fit.rows)
        else:
            for leaf in fit.rows.leaves:
                yield _Use(
                    f"the fitted {fit.name!r}", RowFilter(leaf, fit.where), names_in(fit.of, fit.where)
                )


def _stored_uses(scene: Scene) -> Iterator[_Use]:
    for read in scene.reads:
        for name in read.features:
            spec = read.group.features[name]
            where = spec.where if isinstance(spec, Aggregation) else None
            for leaf in read.group.source.leaves:
                yield _Use(f"the feature {name!r}", RowFilter(leaf, where), read.group.columns_read(name))


def _outcome_seen(use: _Use, outcome: _LabelFields) -> str | None:
    """Returns the raw field through which the use sees the outcome, if there is one."""
    leaf = use.rows.leaf
    read = _fields(leaf, [*use.columns, *names_in(leaf.where, leaf.deleted)])
    seen = _overlapping(read | _other_lists(leaf, outcome.impressions), outcome.fields)
    return min(seen) if seen and not exclude_each_other(use.rows, RowFilter(outcome.impressions)) else None


def _labels_among_inputs(scene: Scene) -> Iterator[tuple[str, str]]:
    """Yields each label that is made only of columns that feed the scene's features, with a message."""
    own_labels = {name: label for name, label in scene.labels.items() if label.source is None}
    if scene.impressions is None or not own_labels:
        return
    needs = direct_inputs(scene)
    inputs = scene.columns.keys() & {*scene.features, *(name for used in needs.values() for name in used)}
    for name, label in own_labels.items():
        for impressions in scene.impressions.source.leaves:
            fields = _fields(impressions, names_in(label.of))
            if fields and fields <= _fields(impressions, inputs & impressions.columns.keys()):
                yield (
                    name,
                    f"leakage: this label is made of {min(fields)!r}, which is a column of the scene "
                    "that feeds its features; an outcome cannot be under `request` or `candidate`",
                )
                break


def _fields(leaf: Source, names: Iterable[str]) -> set[str]:
    """Returns the raw fields that the named columns are read or computed from."""
    return {path for name in names for path in raw_paths(leaf, name)}


def _other_lists(leaf: Source, impressions: Source) -> set[str]:
    """Returns the lists that only `leaf` explodes. Their lengths set its number of rows, and so can leak."""
    return _list_fields(leaf) - _list_fields(impressions)


def _list_fields(leaf: Source) -> set[str]:
    return _fields(leaf, exploded_paths(leaf))


def _overlapping(fields: Collection[str], others: Collection[str]) -> list[str]:
    """Returns the fields that equal, contain or lie inside one of `others`, ignoring letter case."""
    loose = [loose_name(other) for other in others]
    return [
        field
        for field in fields
        if within(loose_name(field), loose) or any(within(other, [loose_name(field)]) for other in loose)
    ]
