import json

import pytest

from skewless.errors import StateError
from skewless.feature_defs.plan.descriptions import describe
from skewless.feature_defs.plan.serialize import PLAN_FORMAT, plan_from_json, plan_to_json


def test_a_plan_comes_back_whole_and_in_order(edited):
    plan = edited(("device: string", "device: string, $: bool, entries: int64, shared: string"))

    restored = plan_from_json(plan_to_json(plan))

    assert restored == plan
    assert json.dumps(describe(restored)) == json.dumps(describe(plan))


def test_a_newer_format_is_refused(plan):
    document = {**json.loads(plan_to_json(plan)), "format": PLAN_FORMAT + 1}

    with pytest.raises(StateError, match="upgrade Skewless"):
        plan_from_json(json.dumps(document))


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:-9], lambda text: "[]", lambda text: text.replace('"Window"', '"Popen"')],
    ids=["cut short", "no plan", "unknown record"],
)
def test_damage_is_named(plan, damage):
    with pytest.raises(StateError, match="damaged"):
        plan_from_json(damage(plan_to_json(plan)))
