"""The plans that a worker serves, each with its open runtime."""

from collections.abc import Mapping
from functools import partial

from skewless.clock import wall_clock_ms
from skewless.errors import ServiceError
from skewless.feature_defs.plan import Plan
from skewless.online.ranking import Rankers
from skewless.online.service.messages import SplitTensors, json_array
from skewless.online.service.settings import ServiceSettings
from skewless.online.serving import Runtime
from skewless.online.state import Background, LivePlans
from skewless.pipelines.columns import STRING, Column, map_of
from skewless.pipelines.intake import typed_column
from skewless.pipelines.intake.values import brief

_REFRESH_EVERY_S = 0.1


class OpenPlan:
    """A plan with its runtime and models. Building it warms it up, so no request waits for a compile."""

    def __init__(self, plan: Plan, settings: ServiceSettings) -> None:
        self.plan = plan
        self.tensors = {name: SplitTensors(scene) for name, scene in plan.scenes.items()}
        self.runtime = Runtime(
            plan, settings.state, wall_clock_ms, store=settings.store, log_to=settings.log_to
        )
        try:
            self.runtime.warm_up()
            self._warm_up_responses()
            self.rankers = Rankers(plan, settings.state, self.runtime)
        except BaseException:
            self.runtime.close()
            raise

    def close(self) -> None:
        self.rankers.close()
        self.runtime.close()

    def _warm_up_responses(self) -> None:
        json_array(typed_column([{"key": "value"}], map_of(STRING, STRING), "warm-up"), 1)
        for name, scene in self.plan.scenes.items():
            self.tensors[name].build({n: Column.nulls(type_, 1) for n, type_ in scene.features.items()}, 1)


class Plans:
    """Keeps the live plans open, and follows `apply` and `rollback` in the background."""

    def __init__(self, plan: Plan, settings: ServiceSettings) -> None:
        self._started_with = plan
        self._live = LivePlans(
            plan, settings.state, partial(OpenPlan, settings=settings), project=settings.project
        )
        self._refresher: Background | None = None

    @property
    def plan(self) -> Plan:
        """The plan that serves the requests that name none."""
        return self._live.current.plan if self._live.is_open else self._started_with

    @property
    def opened(self) -> Mapping[str, OpenPlan]:
        return self._live.opened if self._live.is_open else {}

    def open(self) -> None:
        self._live.refresh()
        self._refresher = Background()
        self._refresher.repeat("following the plans", self._live.refresh, _REFRESH_EVERY_S)

    def close(self) -> None:
        if self._refresher is not None:
            self._refresher.close()
        self._live.close()

    def get(self, fingerprint: str | None = None) -> OpenPlan:
        """Returns that plan, or by default the current one. Raises 503 while starting, and 409 if unknown."""
        if not (opened := self.opened):
            raise ServiceError(503, "the service is starting; /readyz says when it is ready")
        if (found := self._live.current if fingerprint is None else opened.get(fingerprint)) is None:
            message = f"plan {brief(fingerprint)} is not served here, only {', '.join(opened)}"
            raise ServiceError(409, message, "plan")
        return found
