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

_REFRESH_EVERY_S = 0.5
_MAX_MODEL_BYTES = 2**31 - 1  # Protobuf's own limit.
_logger = logging.getLogger("skewless")


@dataclass(frozen=True)
class Ranked:
    """What `Online.rank` returns.

    Attributes:
        winners: The winners' places among the candidates, best first. Ties keep the request's order.
        scores: A score for each winner. An output that is not finite gives NaN, and comes last.
        model_id: The hash of the model's file, as `save_model` returned it.
        served: The features of every candidate, in the request's order.

    This example gives the scene a model that adds up the dense features, and ranks with it:

    >>> import onnx.parser, pathlib
    >>> model = onnx.parser.parse_model('''
    ...     <ir_version: 8, opset_import: ["": 11]>
    ...     total (float[N, 3] dense) => (float[N, 1] score) { score = ReduceSum<axes = [1]>(dense) }''')
    >>> model_id = skewless.save_model(model, "feed.onnx", skewless.Feed("samples.parquet").spec, scale="raw")
    >>> file = pathlib.Path("skewless.yaml")
    >>> _ = file.write_text(file.read_text().replace("  feed:\\n", "  feed:\\n    model: feed.onnx\\n"))
    >>> with skewless.Online(skewless.load("."), "new_state") as online:
    ...     ranked = online.rank("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [7, 8, 9]}, k=2)
    >>> ranked.winners.tolist(), len(ranked.served), ranked.model_id == model_id
    ([0, 1], 3, True)
    """

    winners: Ints
    scores: Floats
    model_id: str
    served: Served

    @property
    def request_id(self) -> str:
        """The id that impressions and labels join on."""
        return self.served.request_id


class ModelFile:
    """Holds the newest valid model that was found at a path. It copies each into the state, for `check`."""

    def __init__(self, path: Path, served: ModelSpec, state: Path) -> None:
        self._path, self._served, self._state = path, served, state
        self._model: Model | None = None
        self._file_version: tuple[int, ...] | None = None
        self._refusal: str | None = None
        self._loads = self._refusals = 0
        self._lock = threading.Lock()

    def current(self) -> Model:
        """Returns the model. Raises `ModelError` if the path has not held a valid one yet."""
        if self._model is None:
            self.refresh()
        if self._model is None:
            raise ModelError(
                self._refusal or f"scene {self._served.scene!r} has no model yet at {self._path}"
            )
        return self._model

    def refresh(self) -> None:
        """Loads the file if it has changed. Requests use the previous model until that succeeds."""
        with self._lock:
            try:
                found = os.stat(self._path)
            except (FileNotFoundError, NotADirectoryError):
                return
            except OSError as error:
                raise ModelError(f"cannot read {self._path}: {error.strerror}") from None
            if (
                version := (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
            ) == self._file_version:
                return
            try:
                self._model, self._refusal = self._load(found.st_size), None
            except ModelError as error:
                self._file_version, self._refusal = version, f"model {self._path} is refused: {error}"
                self._refusals += 1
                raise ModelError(self._refusal) from None
            self._file_version = version
            self._loads += 1

    def refresh_or_log(self) -> None:
        try:
            self.refresh()
        except ModelError as error:
            _logger.warning("%s", error)

    def stats(self) -> dict[str, Any]:
        model_id = self._model and self._model.id
        return {"id": model_id, "loads": self._loads, "refusals": self._refusals, "refusal": self._refusal}

    def _load(self, size: int) -> Model:
        if size > _MAX_MODEL_BYTES or not self._path.is_file():
            raise ModelError("it must be a file of under 2 GiB")
        try:
            content = self._path.read_bytes()
        except OSError as error:
            raise ModelError(f"it cannot be read: {error.strerror}") from None
        model = Model(content)
        model.require(self._served)
        _copy_into_state(self._state, model.id, content)
        return model


class Rankers:
    """Loads the model of each scene that names one, and reloads it in the background when its file changes.

    It raises `ModelError` if a model does not match its scene. A file that is missing may still come later.
    """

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
            self._background.repeat(
                f"loading the model of scene {name!r}", file.refresh_or_log, _REFRESH_EVERY_S
            )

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
    """Checks the argument `k` of `rank`."""
    return None if k is None else whole_number("k", k, 1)


def _copy_into_state(state: Path, model_id: str, content: bytes) -> None:
    """Keeps a copy of the model. It takes a lock, since every worker of a service does this at once."""
    path = state / layout.model_file(model_id)
    try:
        with closing(FileLock(state / layout.FOLDER_LOCK)) as lock, lock.held(math.inf):
            if not path.exists():
                make_folder(path.parent)
                replace_file(path, content)
    except OSError as error:
        raise StateError(f"cannot write {path}: {error.strerror}") from error
