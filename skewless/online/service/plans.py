"""The plans that a worker serves, each with its open runtime."""

from collections.abc import Mapping

from skewless.errors import ServiceError, suggest
from skewless.feature_defs.plan import Plan
from skewless.online.runtime import Runtime
from skewless.online.sdk import wall_clock_ms
from skewless.online.service.json_output import json_array
from skewless.online.service.settings import Settings
from skewless.online.service.tensor_output import SplitTensors
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import STRING, map_of
from skewless.pipelines.intake import typed_column
from skewless.pipelines.intake.faults import brief


class OpenPlan:
    """Warm once it is built: no request under it waits for a kernel to compile."""

    def __init__(self, plan: Plan, settings: Settings) -> None:
        self.plan = plan
        self.tensors = {name: SplitTensors(scene) for name, scene in plan.scenes.items()}
        self.runtime = Runtime(plan, settings.state, wall_clock_ms, store=settings.store)
        try:
            self.runtime.warm_up()
            self._warm_up_answers()
        except BaseException:
            self.runtime.close()
            raise

    def _warm_up_answers(self) -> None:
        json_array(typed_column([{"key": "value"}], map_of(STRING, STRING), "warm-up"), 1)
        for name, scene in self.plan.scenes.items():
            self.tensors[name].of({n: Column.nulls(type_, 1) for n, type_ in scene.features.items()}, 1)


class Plans:
    """`plan` is the one that answers requests that name none."""

    def __init__(self, plan: Plan, settings: Settings) -> None:
        self.plan = plan
        self._settings = settings
        self.opened: Mapping[str, OpenPlan] = {}

    def open(self) -> None:
        self.opened = {self.plan.fingerprint: OpenPlan(self.plan, self._settings)}

    def close(self) -> None:
        opened, self.opened = self.opened, {}
        for each in opened.values():
            each.runtime.close()

    def get(self, fingerprint: str | None = None) -> OpenPlan:
        if not (opened := self.opened):
            raise ServiceError(503, "the service is starting; /readyz says when it is ready")
        if (found := opened.get(self.plan.fingerprint if fingerprint is None else fingerprint)) is None:
            message = f"plan {brief(fingerprint)} is not served here, only {', '.join(opened)}"
            raise ServiceError(409, message, "plan")
        return found


def refuse_unknown(kind: str, name: str, known: Mapping[str, object]) -> None:
    if name not in known:
        raise ServiceError(404, f"unknown {kind} {brief(name)}{suggest(name[:100], known)}")
