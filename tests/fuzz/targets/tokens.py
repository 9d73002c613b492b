"""Win tokens. An input is read as a token, which must be refused, and then as a body that is truly signed."""

import base64
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from skewless import InputError, StateError
from skewless.online.stage_logs.call import SceneCall
from skewless.online.stage_logs.tokens import Tokens
from tests.fuzz.specimens import assert_safe, columns
from tests.fuzz.target import Target
from tests.properties.worlds import SCALARS
from tests.support.projects import write_project


@contextmanager
def opened(folder: Path):
    candidate = {"text": "string", "whole": "int64"}
    request = {name: str(type) for name, type in SCALARS.items() if name not in candidate}
    scene = {"request": request, "candidate": candidate, "features": ["real"]}
    plan = write_project(folder, {"scenes": {"feed": scene}})
    tokens = Tokens(b"secret", "0" * 16, plan, lambda fingerprint: plan)

    def read(body: bytes) -> None:
        with pytest.raises(InputError):
            tokens.read(body.decode(errors="replace"))
        parsed_token = tokens.read(base64.urlsafe_b64encode(body + tokens._signature(body)).decode())
        places = np.arange(min(parsed_token.length, 100))
        for name, column in tokens.winners(parsed_token, places).columns.items():
            assert_safe(column, len(places) if name in candidate else 1)

    def body_of(length: int) -> bytes:
        values = columns(1, request) | columns(length, candidate)
        token = tokens.write(SceneCall(plan.scene("feed"), None, 7, "é1", 1000, values, length, 3))
        return base64.urlsafe_b64decode(token)[: -len(tokens._signature(b""))]

    yield Target(read, list(map(body_of, (0, 1, 9))), (InputError, StateError))
