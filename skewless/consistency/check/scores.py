"""Scores each winner again, from its rebuilt row and with the model that ranked it."""

import re
from dataclasses import dataclass

import numpy as np

from skewless.consistency.check.comparison import RowLabels
from skewless.consistency.differences import MAX_EXAMPLES, ScoreFindings, json_value, within
from skewless.errors import SkewlessError, StateError
from skewless.feature_defs.plan import model_spec
from skewless.files import Place
from skewless.offline.engines import add_up, take_rows
from skewless.offline.lookup import Winners
from skewless.online.ranking import Model
from skewless.pipelines.columns import Column, group_codes, group_rows
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import MODEL_COLUMNS, MODEL_ID, MODEL_SCORE, Scene

# A model's float32 sums round differently with the size of the batch and with the processor.
_TOLERANCE = {"relative": 1e-4, "absolute": 1e-6}
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class ScoreCheck:
    """The findings, and the error of each model whose scores could not be checked."""

    findings: ScoreFindings
    unchecked: dict[str, str]

    def warnings(self) -> list[str]:
        return [
            f"the scores of model {model!r} were not checked: {error}"
            for model, error in sorted(self.unchecked.items())
        ]


def rescore(state: Place, scene: Scene, winners: Winners, labels: RowLabels) -> ScoreCheck | None:
    """Returns None if no model ranked any winner.

    Rows that do not verify are left out, since they are reported already and their inputs are not known.
    """
    if not MODEL_COLUMNS.items() <= scene.win.items() or not winners.columns[MODEL_ID].valid.any():
        return None
    found, unchecked = ScoreFindings(), {}
    ids = winners.columns[MODEL_ID].null_unless(winners.verified)
    grouped, offsets = group_rows(*group_codes([ids]))
    for rows in map(labels.in_order, np.split(grouped, offsets[1:])[:-1]):
        model_id = json_value(ids, rows[0])
        try:
            scores = _scores(_model(state, model_id, scene), winners, rows)
        except SkewlessError as error:
            unchecked[model_id] = str(error)
            continue
        served = winners.columns[MODEL_SCORE].take(rows)
        apart = np.flatnonzero(~within(served, scores, **_TOLERANCE))
        examples = [
            labels.example(
                rows[at], model=model_id, served=json_value(served, at), recomputed=json_value(scores, at)
            )
            for at in apart[:MAX_EXAMPLES]
        ]
        found = add_up([found, ScoreFindings(len(rows), len(apart), {model_id: len(rows)}, examples)])
    return ScoreCheck(found, unchecked)


def _model(state: Place, model_id: str, scene: Scene) -> Model:
    # A ranker may log any text as the id, and it must not lead out of the folder.
    if not re.fullmatch(r"[0-9a-f]{16}", model_id):
        raise StateError("no model that Skewless loaded has that id")
    path = state / layout.model_file(model_id)
    layout.check_model(content := path.read_bytes(), model_id, str(path))
    model = Model(content)
    model.require(model_spec(scene))
    return model


def _scores(model: Model, winners: Winners, rows: Ints) -> Column:
    inputs = {one.name: winners.columns[one.name] for one in model.inputs}
    batches = np.array_split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    return Column.floats(
        np.concatenate([model.scores(take_rows(inputs, batch), len(batch)) for batch in batches])
    )
