"""One request to a scene, with everything that it computed."""

from collections.abc import Mapping
from typing import NamedTuple

from skewless.pipelines.columns import Column
from skewless.pipelines.execution import TensorLayout
from skewless.pipelines.formats.stage_logs import DEGRADED_PIN
from skewless.pipelines.specs import Scene


class SceneCall(NamedTuple):
    """One served request. Each of its `columns` has one row, or one for each of the `length` candidates.

    `number` identifies the call, since request ids may repeat. `pin` is the last commit that it saw.
    """

    scene: Scene
    layout: TensorLayout
    number: int
    request_id: str
    time_ms: int
    columns: Mapping[str, Column]
    length: int
    pin: int

    @property
    def degraded(self) -> bool:
        return self.pin == DEGRADED_PIN
