"""What each cause means, and what to do about it."""

from skewless.consistency.differences.findings import Finding, Lag, Report
from skewless.feature_defs.parsing.schema import Cause

MEANINGS: dict[Cause, str] = {
    "late_data": "Events reached the store only after the request",
    "missing_online": "The offline source has events that the store never got",
    "missing_offline": "The store applied events that the offline source lacks",
    "changed_data": "The same events have other content offline",
    "correction": "The rows were corrected after the request",
    "duplicate": "One side counted events twice",
    "definition_changed": "The rows were served under another definition",
    "degraded": "The store did not answer in time",
    "store_fault": "Stored values do not follow from the archive",
    "rounding": "The floats differ only in their last bits",
    "unexplained": "No known cause reproduces the difference",
}
_REMEDIES: dict[Cause, str] = {
    "late_data": "Ingest sooner, or accept a share of it with `allow: {late_data: SHARE}`.",
    "missing_online": "Look for lost or quarantined batches in ingest. `skewless materialize` loads the rows "
    "that the store lacks.",
    "missing_offline": "Check that the source's `path` is complete for this period, and that no job filters "
    "it. Until then, backfills will not give what was served.",
    "changed_data": "If the files are right, `skewless materialize` corrects the store. Otherwise find the "
    "job that rewrites these rows on one of the two paths. A table that is updated needs a `time`, "
    "and files that keep its old versions.",
    "correction": "`skewless materialize` has since corrected the store, and samples keep what was served. "
    "Check only the days since then, or accept a share with `allow: {correction: SHARE}`.",
    "duplicate": "Give the source an `id`, with a `dedupe_for` longer than its producers' retries.",
    "definition_changed": "Deploy the present definitions, or restore those that served. Train on samples "
    "of the definitions that the model will be served with.",
    "degraded": "These requests were served empty values. Look at the store's health and at the deadline.",
    "store_fault": "Something other than ingest has written to the store, or damaged it. Stop serving and "
    "run `skewless rebuild`, which makes it again from the archive.",
    "rounding": "Keep every digit when floats are written as text, or set `tolerance: {relative: 1e-12}`.",
    "unexplained": "Run `skewless explain` on an example, to see every input and event on each side.",
}
_UNTRACED = "These rows do not give the digest of what was served. A higher `audit` share names the feature."
_AGAINST: dict[Cause, str] = {
    "rounding": "Their floats are ours, rounded. Set `tolerance: {relative: 1e-6}` to accept that.",
    "unexplained": "Compare their definition with ours: the window's ends, late events, nulls and repeats.",
}


def advice_for(finding: Finding, report: Report) -> str:
    if report.against is not None:
        return _AGAINST[finding.cause]
    if not finding.features:
        return _UNTRACED
    return " ".join([*map(_delay_advice, finding.lags.values()), _REMEDIES[finding.cause]])


def _delay_advice(lag: Lag) -> str:
    if lag.suggested_delay is None:
        return f"No fixed `delay` fits the lag of {lag.source}."
    return (
        f"With `delay: {lag.suggested_delay}` as the arrival of {lag.source}, "
        f"a backfill is off in {lag.rows_left:,} rows, not {lag.late_rows:,}."
    )
