"""A plan as a state folder keeps it, behind its checksum."""

from contextlib import contextmanager
from pathlib import Path

from skewless import StateError
from skewless.feature_defs.plan.serialize import plan_from_json, plan_to_json
from tests.fuzz.specimens import PROJECTS, plan_of
from tests.fuzz.target import Target


@contextmanager
def opened(folder: Path):
    seeds = [plan_to_json(plan_of(text, folder)).encode() for text in PROJECTS]
    yield Target(lambda data: plan_from_json(data.decode(errors="replace")), seeds, StateError)
