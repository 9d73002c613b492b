import copy
import random

import pytest
import yaml

from skewless.errors import DefinitionError
from skewless.feature_defs.plan.descriptions import describe, render_description
from skewless.feature_defs.plan.serialize import plan_from_json, plan_to_json


def mutate(definitions, rng):
    """Drops one value, or puts another from anywhere in the definitions in its place."""
    slots, pending = [], [definitions]
    while pending:
        parent = pending.pop()
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            slots.append((parent, key))
            if isinstance(parent[key], dict | list):
                pending.append(parent[key])
    (parent, key), (other, other_key) = rng.sample(slots, 2)
    if rng.random() < 0.3:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(rng.choice([other[other_key], other_key, None, [], {}]))


@pytest.mark.slow
def test_any_edit_gives_mistakes_or_a_whole_plan(project_text, load_text):
    original, rng, valid = yaml.safe_load(project_text), random.Random(0), 0
    for _ in range(200):
        definitions = copy.deepcopy(original)
        for _ in range(rng.randint(1, 3)):
            mutate(definitions, rng)
        try:
            plan = load_text(yaml.safe_dump(definitions))
        except DefinitionError:
            continue
        valid += 1
        written = definitions.get("scenes") or {}
        assert {name: len(scene.features) for name, scene in plan.scenes.items()} == {
            str(name): len(scene["features"]) if isinstance(scene["features"], list) else 1
            for name, scene in written.items()
        }
        assert plan_from_json(plan_to_json(plan)) == plan
        assert plan.fingerprint in render_description(describe(plan))
    assert valid > 10
