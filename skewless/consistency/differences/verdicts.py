"""Judges a report by the tolerances and allowed rates of the definitions."""

from collections.abc import Mapping

from skewless.consistency.differences.findings import FeatureFindings, Report
from skewless.consistency.differences.remedies import advice_for
from skewless.feature_defs.parsing.schema import ANY_CAUSE
from skewless.feature_defs.plan import Plan
from skewless.pipelines.specs import direct_inputs, upstream_of

Rates = Mapping[str, float]


def tolerance_of(plan: Plan, scene: str, feature: str) -> Mapping[str, float]:
    return plan.standards("feature", feature).tolerance or plan.standards("scene", scene).tolerance


def judge(report: Report, plan: Plan, allow: Rates) -> None:
    """Marks what is allowed, and puts the worst finding first. `allow` overrides the scene's own rates."""
    report.sort()
    shared = {**plan.standards("scene", report.scene).allow, **allow}
    features = report.all_features
    for name in (*report.features, *_judged_inputs(report, plan)):
        features[name].exceeded = _exceeded(features[name], _rates(plan, name, features[name], shared))
    untraced_rate = shared.get("store_fault", shared.get(ANY_CAUSE, 0.0))
    for finding in report.findings.values():
        names = [name for name in (*finding.features, *finding.affected) if name in features]
        finding.allowed = not any(finding.cause in features[name].exceeded for name in names)
        if not finding.features:
            finding.allowed = report.untraced_rows / report.rows <= untraced_rate
        finding.advice = advice_for(finding, report)
    order = sorted(report.findings.values(), key=lambda found: (found.allowed, -found.rows, found.title))
    report.findings = {finding.title: finding for finding in order}


def _judged_inputs(report: Report, plan: Plan) -> list[str]:
    """Most inputs matter only as far as they move a listed feature, which is held to its own standards.

    That cannot be seen behind a feature across candidates, as only audited requests recompute it.
    """
    scene = plan.scene(report.scene)
    inputs = direct_inputs(scene)
    hidden = {input for name in scene.across for input in upstream_of(inputs, name)}
    return [name for name in report.inputs if name in hidden or plan.standards("feature", name).allow]


def _rates(plan: Plan, name: str, found: FeatureFindings, shared: Rates) -> Rates:
    """Where nothing is said of a feature, it may differ as often as the features at fault together may."""
    inherited: dict[str, float] = {}
    for root in found.roots:
        for cause, rate in {**shared, **plan.standards("feature", root).allow}.items():
            inherited[cause] = inherited.get(cause, 0.0) + rate
    return {**inherited, **shared, **plan.standards("feature", name).allow}


def _exceeded(found: FeatureFindings, rates: Rates) -> dict[str, float]:
    """Causes with no rate of their own share that of `any`."""
    others = min(sum(rows for cause, rows in found.causes.items() if cause not in rates), found.mismatched)
    limits = {cause: rates.get(cause, rates.get(ANY_CAUSE, 0.0)) for cause in found.causes}
    return {
        cause: limit
        for cause, limit in limits.items()
        if (found.causes[cause] if cause in rates else others) / found.compared > limit
    }
