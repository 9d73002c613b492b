"""The frozen definitions that the engine runs, and the typed rows that it runs them on.

`expressions` and `definitions` hold what the compiler makes of the YAML. `fingerprints` hashes those, and
`lineage` says which features depend on which. `source_rows` is the engine's input, and `model_spec` describes
its output to a model.

Fingerprints and saved plans contain the class and field names in `expressions` and `definitions`, so renaming
one would invalidate what users have stored.
"""

from skewless.pipelines.specs import definitions, expressions
from skewless.pipelines.specs.definitions import (
    DAY_MS,
    DEFAULT_CAP,
    Aggregation,
    Field,
    Group,
    GroupRead,
    Impressions,
    Label,
    Lookup,
    Negatives,
    Scene,
    Source,
    SourceColumn,
    Stage,
    TimeColumn,
    TimeUnit,
    Window,
)
from skewless.pipelines.specs.expressions import (
    REQUEST_TIME,
    Call,
    Constant,
    Expr,
    Origin,
    Ref,
    Vocabulary,
    conjuncts,
    names_in,
    walk,
)
from skewless.pipelines.specs.fingerprints import fingerprint, set_fields
from skewless.pipelines.specs.lineage import (
    direct_inputs,
    downstream_of,
    evaluation_order,
    reads_by_feature,
    sources_read,
    upstream_of,
    varying_by_candidate,
)
from skewless.pipelines.specs.model_spec import (
    INPUT_TYPES,
    MODEL_COLUMNS,
    MODEL_ID,
    MODEL_SCORE,
    NUMBERS,
    Input,
    ModelSpec,
    input_mismatches,
    input_names,
    spec_document,
    spec_from_document,
)
from skewless.pipelines.specs.source_rows import TIMELESS_MS, SourceRows, by_position, joined_locator

__all__ = [
    "DAY_MS",
    "DEFAULT_CAP",
    "INPUT_TYPES",
    "MODEL_COLUMNS",
    "MODEL_ID",
    "MODEL_SCORE",
    "NUMBERS",
    "REQUEST_TIME",
    "TIMELESS_MS",
    "Aggregation",
    "Call",
    "Constant",
    "Expr",
    "Field",
    "Group",
    "GroupRead",
    "Impressions",
    "Input",
    "Label",
    "Lookup",
    "ModelSpec",
    "Negatives",
    "Origin",
    "Ref",
    "Scene",
    "Source",
    "SourceColumn",
    "SourceRows",
    "Stage",
    "TimeColumn",
    "TimeUnit",
    "Vocabulary",
    "Window",
    "by_position",
    "conjuncts",
    "definitions",
    "direct_inputs",
    "downstream_of",
    "evaluation_order",
    "expressions",
    "fingerprint",
    "input_mismatches",
    "input_names",
    "joined_locator",
    "names_in",
    "reads_by_feature",
    "set_fields",
    "sources_read",
    "spec_document",
    "spec_from_document",
    "upstream_of",
    "varying_by_candidate",
    "walk",
]
