"""A project's YAML. Whatever compiles can be described, saved and read back."""

from contextlib import contextmanager
from pathlib import Path

import skewless
from skewless.feature_defs.plan.descriptions import describe, render_description
from skewless.feature_defs.plan.serialize import plan_from_json, plan_to_json
from tests.fuzz.specimens import PROJECTS, plan_of
from tests.fuzz.target import Target


@contextmanager
def opened(folder: Path):
    def read(data: bytes) -> None:
        plan = plan_of(data, folder)
        assert plan_from_json(plan_to_json(plan)) == plan
        assert plan.fingerprint in render_description(describe(plan))

    yield Target(read, PROJECTS, skewless.DefinitionError)
