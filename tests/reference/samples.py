"""The sample join as the manual states it, a record at a time. It shares no code with the product.

Records are dicts with their time in `t`. A scene is as in YAML, but with durations in milliseconds and
with functions of a record for `where`.
"""

import math
from collections import Counter

AGGREGATES = {"sum": math.fsum, "count": len, "max": lambda values: max(values, default=None)}


def reference_samples(scene, wins, sources, until, selected):
    """The samples, the count left out for each reason, and each label's matched events.

    With `wins` None there are no stage logs. Negative sampling is not applied. With `until` None, a label
    source is complete up to its newest record; records are too close together here to leave a gap.
    """
    shown, left_out = _joined(scene, wins, sources[scene["impressions"]["source"]])
    labels, matched = scene["labels"], {}
    for name, label in labels.items():
        matched[name] = _label(scene, name, label, shown, sources[label["source"]])
    closed = [
        sample for sample in shown if all(_is_over(labels, n, sample, sources, until) for n in selected)
    ]
    left_out["pending"] = len(shown) - len(closed)
    return closed, dict(+left_out), {name: matched[name] for name in selected}


def _identity(scene, record):
    return tuple(record[name] for name in ["request_id", *scene["candidate"]])


def _nulls_first(values):
    return [(value is not None, value) for value in values]


def _joined(scene, wins, impressions):
    shown, left_out = [], Counter()
    for impression in sorted(impressions, key=lambda i: _nulls_first([i["t"], *map(i.get, sorted(i))])):
        identity = _identity(scene, impression)
        win = impression if wins is None else _win(scene, wins, impression)
        if isinstance(win, str):
            left_out[win] += 1
        elif None not in identity and any(_identity(scene, other) == identity for other in shown):
            left_out["duplicate"] += 1
        else:
            served = {name: win[name] for name in scene["request"]}
            shown.append({**impression, **served, "request_time": win["t"]})
    return shown, left_out


def _win(scene, wins, impression):
    """The impression's win, or why it has none."""
    identity, time, spec = _identity(scene, impression), impression["t"], scene["impressions"]
    own = [win for win in wins if _identity(scene, win) == identity and None not in identity]
    fitting = [win for win in own if win["t"] - spec["early"] <= time < win["t"] + spec["within"]]
    if before := [win for win in fitting if win["t"] <= time]:
        return max(before, key=lambda win: win["t"])
    if fitting:
        return min(fitting, key=lambda win: win["t"])
    if not own:
        return "no_win"
    return "too_late" if any(win["t"] <= time for win in own) else "too_early"


def _label(scene, name, label, shown, events):
    start = f"first {label['after']}" if "after" in label else "t"
    started = [sample for sample in shown if sample[start] is not None]
    match = label.get("match", ["request_id", *scene["candidate"]])
    credits = []
    for event in filter(label.get("where"), events):
        fitting = [
            sample
            for sample in started
            if all(event[column] is not None and event[column] == sample[column] for column in match)
            and sample[start] - label["early"] <= event["t"] < sample[start] + label["within"]
        ]
        if fitting:
            # A stable sort, so that of samples with no whole identity the last shown is the greater.
            fitting.sort(key=lambda sample: (sample[start], _nulls_first(_identity(scene, sample))))
            credits.append((fitting[-1], event))
    for sample in shown:
        own = [event for owner, event in credits if owner is sample]
        sample[f"first {name}"] = min((event["t"] for event in own), default=None)
        sample[name] = None if sample[start] is None else _value(label, own)
    return len(credits)


def _value(label, events):
    if "agg" not in label:
        return int(bool(events))
    return AGGREGATES[label["agg"]](
        [event[label["of"]] for event in events if event[label["of"]] is not None]
    )


def _is_over(labels, name, sample, sources, until):
    label = labels[name]
    ends = [event["t"] for event in sources[label["source"]]] if until is None else [until]
    is_over = any(sample["t"] + _delay(labels, name) <= end for end in ends)
    return is_over and ("after" not in label or _is_over(labels, label["after"], sample, sources, until))


def _delay(labels, name):
    label = labels[name]
    return label["within"] + (_delay(labels, label["after"]) if "after" in label else 0)
