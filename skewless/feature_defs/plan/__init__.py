"""The frozen Plan, and how it is saved, described and compared."""

from skewless.feature_defs.plan import definition_text
from skewless.feature_defs.plan.descriptions import describe, render
from skewless.feature_defs.plan.diff import Change, compare, render_changes, summarize_changes
from skewless.feature_defs.plan.feature_fingerprints import meanings, unchanged
from skewless.feature_defs.plan.flatten import Facts, Subject
from skewless.feature_defs.plan.ingest_compatibility import is_fed, shortfalls, stored_columns
from skewless.feature_defs.plan.model_inputs import model_spec, training_metadata
from skewless.feature_defs.plan.records import About, Derived, Location, Plan, checked_plan
from skewless.feature_defs.plan.serialize import plan_from_json, plan_to_json

__all__ = [
    "About",
    "Change",
    "Derived",
    "Facts",
    "Location",
    "Plan",
    "Subject",
    "checked_plan",
    "compare",
    "definition_text",
    "describe",
    "is_fed",
    "meanings",
    "model_spec",
    "plan_from_json",
    "plan_to_json",
    "render",
    "render_changes",
    "shortfalls",
    "stored_columns",
    "summarize_changes",
    "training_metadata",
    "unchanged",
]
