"""Each fuzz target without Atheris: its seeds, every input that once failed, and a short seeded run."""

from itertools import islice
from random import Random

import pytest

from tests.fuzz.target import FINDINGS, NAMES, opened
from tests.properties.worlds import seeds

INPUTS = 200

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", NAMES)
def test_an_input_is_read_or_refused_and_nothing_else(tmp_path, name):
    refused = 0
    with opened(name, tmp_path) as target:
        for seed in target.seeds:
            target.read(seed)
        found = [path.read_bytes() for path in sorted(FINDINGS.glob(f"{name}-*"))]
        made = [data for seed in seeds(1) for data in islice(target.inputs(Random(seed)), INPUTS)]
        for data in found + made:
            try:
                target.read(data)
            except target.refusal:
                refused += 1
            except Exception as error:
                error.add_note(f"the input was {data!r}")
                raise

    assert 0 < refused < len(found + made)


def test_every_finding_is_of_some_target():
    assert {path.name.partition("-")[0] for path in FINDINGS.iterdir()} <= set(NAMES)
