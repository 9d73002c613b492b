"""Lays out a feature's lineage, from its sources on the left to its scenes on the right."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from graphlib import TopologicalSorter
from statistics import fmean
from typing import NamedTuple

from skewless.feature_defs.plan import DefinitionKey, Plan
from skewless.jobs.project.catalog.entries import CatalogEntry

BOX_HEIGHT = 38
_ROW_HEIGHT, _GAP_WIDTH, _CHARACTER_WIDTH, _PADDING = 50, 44, 7.3, 10
_MAX_CHARACTERS = 32
_MAX_FEATURES_EACH_WAY = 15


class Box(NamedTuple):
    kind: str
    name: str
    label: str
    x: int
    y: int
    width: int


class Picture(NamedTuple):
    """A lineage graph. `curves` are SVG paths. If it `is_cut`, the furthest features are left out."""

    boxes: list[Box]
    curves: list[str]
    width: int
    height: int
    is_cut: bool


def picture_of(name: str, plan: Plan, entries: Mapping[str, CatalogEntry]) -> Picture:
    above, is_cut_above = _nearest(name, lambda feature: entries[feature].needs)
    below, is_cut_below = _nearest(name, lambda feature: entries[feature].used_by)
    inputs: dict[DefinitionKey, list[DefinitionKey]] = defaultdict(list)
    for feature in dict.fromkeys([*above, *below]):
        entry, shown = entries[feature], above if feature in above else below
        inputs["feature", feature] = [
            ("feature", need) for need in entry.needs if need in shown and need != feature
        ]
        if feature in above and entry.group and entry.source:
            inputs["feature", feature].append(("group", entry.group))
            inputs["group", entry.group] = [("source", entry.source)]
            inputs["source", entry.source] = [
                ("source", one.name) for one in plan.sources[entry.source].members
            ]
        for scene in entry.scenes if feature in below else ():
            if feature in plan.scenes[scene].features:
                inputs["scene", scene].append(("feature", feature))
    boxes = _boxes(inputs)
    curves = [_curve(boxes[start], boxes[end]) for end, starts in inputs.items() for start in starts]
    width = max(box.x + box.width for box in boxes.values())
    height = max(box.y for box in boxes.values()) + BOX_HEIGHT
    return Picture([*boxes.values()], curves, width, height, is_cut_above or is_cut_below)


def _nearest(name: str, neighbours: Callable[[str], Iterable[str]]) -> tuple[list[str], bool]:
    """The features nearest to `name`, breadth first, and whether there were more than the limit."""
    found = [name]
    for feature in found:  # The list grows.
        for other in (other for other in neighbours(feature) if other not in found):
            if len(found) > _MAX_FEATURES_EACH_WAY:
                return found, True
            found.append(other)
    return found, False


def _boxes(inputs: Mapping[DefinitionKey, list[DefinitionKey]]) -> dict[DefinitionKey, Box]:
    depths: dict[DefinitionKey, int] = {}
    for node in TopologicalSorter(inputs).static_order():
        depths[node] = 1 + max((depths[other] for other in inputs.get(node, ())), default=-1)
    columns, last = defaultdict(list), max(depths.values())
    for node in sorted(depths):
        columns[last if node[0] == "scene" else depths[node]].append(node)
    boxes: dict[DefinitionKey, Box] = {}
    x, rows = 0, max(map(len, columns.values()))
    for _, nodes in sorted(columns.items()):
        # Put each node at the height of its inputs, so that few curves cross.
        nodes.sort(key=lambda node: fmean([boxes[other].y for other in inputs.get(node, ())] or [0]))
        labels = [
            name if len(name) <= _MAX_CHARACTERS else f"{name[: _MAX_CHARACTERS - 1]}…" for _, name in nodes
        ]
        width = round(max(7, *map(len, labels)) * _CHARACTER_WIDTH) + 2 * _PADDING
        for row, (node, label) in enumerate(zip(nodes, labels, strict=True)):
            boxes[node] = Box(*node, label, x, round((row + (rows - len(nodes)) / 2) * _ROW_HEIGHT), width)
        x += width + _GAP_WIDTH
    return boxes


def _curve(start: Box, end: Box) -> str:
    left, y0, y1 = start.x + start.width, start.y + BOX_HEIGHT // 2, end.y + BOX_HEIGHT // 2
    bend = end.x - _GAP_WIDTH // 2
    if end.x - left <= _GAP_WIDTH:
        return f"M{left} {y0}C{bend} {y0} {bend} {y1} {end.x} {y1}"
    # It passes other columns, so it runs between their rows.
    lane, turn = y0 + _ROW_HEIGHT // 2, left + _GAP_WIDTH // 2
    return (
        f"M{left} {y0}C{turn} {y0} {turn} {lane} {left + _GAP_WIDTH} {lane}"
        f"H{end.x - _GAP_WIDTH}C{bend} {lane} {bend} {y1} {end.x} {y1}"
    )
