"""The format of the stage logs, in which serving records its requests and wins.

`record_builder` captures the values on the request path, and later batches them. `records` defines the
batches, and encodes them as frames.
"""

from skewless.pipelines.formats.stage_logs.record_builder import (
    PackedRecord,
    ServedWinners,
    StageRecordBuilder,
    is_audited,
)
from skewless.pipelines.formats.stage_logs.records import (
    DEGRADED_PIN,
    AuditRecords,
    Records,
    RequestRecords,
    StageBatch,
    WinRecords,
    concat_records,
    decode_batch,
    encode_batch,
    logged_types,
)

__all__ = [
    "DEGRADED_PIN",
    "AuditRecords",
    "PackedRecord",
    "Records",
    "RequestRecords",
    "ServedWinners",
    "StageBatch",
    "StageRecordBuilder",
    "WinRecords",
    "concat_records",
    "decode_batch",
    "encode_batch",
    "is_audited",
    "logged_types",
]
