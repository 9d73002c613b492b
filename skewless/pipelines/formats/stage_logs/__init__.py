"""The format of the stage logs."""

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
