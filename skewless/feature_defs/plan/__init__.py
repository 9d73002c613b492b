"""The frozen Plan, and how it is saved, described and compared.

`records` defines the Plan, and `serialize` saves it. `descriptions` prints one, and `diff` compares two after
`flatten` has listed their settings. Both take their wording from `definition_text`.

`feature_fingerprints` tells which features two plans share, and `ingest_compatibility` whether one plan's
ingest serves another. `model_inputs` describes a scene to a trainer.
"""

from skewless.feature_defs.plan import definition_text
from skewless.feature_defs.plan.descriptions import describe, render_description
from skewless.feature_defs.plan.diff import diff_plans, render_changes, summarize_changes
from skewless.feature_defs.plan.feature_fingerprints import fingerprints_by_name, unchanged_features
from skewless.feature_defs.plan.flatten import DefinitionKey, FlatPlan
from skewless.feature_defs.plan.ingest_compatibility import ingest_differences, ingests_all_of, stored_columns
from skewless.feature_defs.plan.model_inputs import model_spec, training_metadata
from skewless.feature_defs.plan.records import (
    About,
    DatabaseRows,
    DeclaredPath,
    Derived,
    Location,
    Plan,
    checked_plan,
)
from skewless.feature_defs.plan.serialize import plan_from_json, plan_to_json

__all__ = [
    "About",
    "DatabaseRows",
    "DeclaredPath",
    "DefinitionKey",
    "Derived",
    "FlatPlan",
    "Location",
    "Plan",
    "checked_plan",
    "definition_text",
    "describe",
    "diff_plans",
    "fingerprints_by_name",
    "ingest_differences",
    "ingests_all_of",
    "model_spec",
    "plan_from_json",
    "plan_to_json",
    "render_changes",
    "render_description",
    "stored_columns",
    "summarize_changes",
    "training_metadata",
    "unchanged_features",
]
