"""Ranks with the model that each scene names, and swaps in a new file without stopping."""

import logging
import math
import os
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skewless.errors import InputError, ModelError, StateError
from skewless.feature_defs.plan import Plan, model_spec
from skewless.files import FileLock, make_folder, replace_file
from skewless.online.ranking.model import Model
from skewless.online.serving import Runtime, Served
from skewless.online.stage_logs import SceneCall
from skewless.online.state import Background
from skewless.pipelines.columns import STRING, Column
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.intake import typed_value, whole_number
from skewless.pipelines.jit import Floats, Ints
from skewless.pipelines.specs import MODEL_ID, MODEL_SCORE, ModelSpec

_LOOK_EVERY_S = 0.5
_MAX_MODEL_BYTES = 2**31 - 1  # Protobuf's own limit.
_logger = logging.getLogger("skewless")


@dataclass(frozen=True)
class Ranked:
    """The winners' places in the request, best first, with their scores and the model that gave them."""

    winners: Ints
    scores: Floats
    model_id: str
    served: Served

    @property
    def request_id(self) -> str:
        return self.served.request_id


class ModelFile:
    """The newest sound model that a path has held. A copy of each goes into the state, for `check`."""

    def __init__(self, path: Path, served: ModelSpec, state: Path) -> None:
        self._path, self._served, self._state = path, served, state
        self._model: Model | None = None
        self._seen: tuple[int, ...] | None = None
        self._refusal: str | None = None
        self._loads = self._refusals = 0
        self._lock = threading.Lock()

    def current(self) -> Model:
        if self._model is None:
            self.refresh()
        if self._model is None:
            raise ModelError(
                self._refusal or f"scene {self._served.scene!r} has no model yet at {self._path}"
            )
        return self._model

    def refresh(self) -> None:
        """Loads the file if it has changed. Requests go on with the model before until that has worked."""
        with self._lock:
            try:
                found = os.stat(self._path)
            except (FileNotFoundError, NotADirectoryError):
                return
            except OSError as error:
                raise ModelError(f"cannot read {self._path}: {error.strerror}") from None
            if (stamp := (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)) == self._seen:
                return
            try:
                self._model, self._refusal = self._loaded(found.st_size), None
            except ModelError as error:
                self._seen, self._refusal = stamp, f"model {self._path} is refused: {error}"
                self._refusals += 1
                raise ModelError(self._refusal) from None
            self._seen = stamp
            self._loads += 1

    def watch(self) -> None:
        try:
            self.refresh()
        except ModelError as error:
            _logger.warning("%s", error)

    def stats(self) -> dict[str, Any]:
        model_id = self._model and self._model.id
        return {"id": model_id, "loads": self._loads, "refusals": self._refusals, "refusal": self._refusal}

    def _loaded(self, size: int) -> Model:
        if size > _MAX_MODEL_BYTES or not self._path.is_file():
            raise ModelError("it must be a file of under 2 GiB")
        try:
            content = self._path.read_bytes()
        except OSError as error:
            raise ModelError(f"it cannot be read: {error.strerror}") from None
        model = Model(content)
        model.require(self._served)
        _keep(self._state, model.id, content)
        return model


class Rankers:
    """Raises `ModelError` if a model does not match. One that is not there yet may come later."""

    def __init__(self, plan: Plan, state: Path, runtime: Runtime) -> None:
        self._runtime = runtime
        self._files = {
            name: ModelFile(Path(path), model_spec(plan.scenes[name]), state.absolute())
            for name, path in plan.models.items()
        }
        for file in self._files.values():
            file.refresh()
        self._background = Background()
        for name, file in self._files.items():
            self._background.repeat(f"loading the model of scene {name!r}", file.watch, _LOOK_EVERY_S)

    def model(self, scene: str) -> Model:
        if scene not in self._files:
            raise InputError(f"scene {scene!r} names no `model`, so it cannot rank")
        return self._files[scene].current()

    def rank(self, model: Model, call: SceneCall, k: int | None) -> Ranked:
        """Logs the best `k` as winners. Ties keep the request's order, and a NaN score comes last."""
        try:
            scores = model.scores(call.columns, call.length)
        except ModelError as error:
            raise ModelError(f"model {model.id} of scene {call.scene.name!r}: {error}") from None
        winners = np.argsort(-scores, kind="stable")[:k]
        values = {name: Column.nulls(type, len(winners)) for name, type in call.scene.win.items()}
        values[MODEL_SCORE] = Column.floats(scores[winners])
        values[MODEL_ID] = typed_value(model.id, STRING, MODEL_ID).broadcast(len(winners))
        self._runtime.won(call, winners, values)
        return Ranked(winners.copy(), scores[winners], model.id, Served(call))

    def stats(self) -> dict[str, Any]:
        return {name: file.stats() for name, file in self._files.items()}

    def close(self) -> None:
        self._background.close()


def winner_count(k: object) -> int | None:
    return None if k is None else whole_number("k", k, 1)


def _keep(state: Path, model_id: str, content: bytes) -> None:
    """Under a lock, since every worker of a service does this at once."""
    path = state / layout.model_file(model_id)
    try:
        with closing(FileLock(state / layout.FOLDER_LOCK)) as lock, lock.held(math.inf):
            if not path.exists():
                make_folder(path.parent)
                replace_file(path, content)
    except OSError as error:
        raise StateError(f"cannot write {path}: {error.strerror}") from error
