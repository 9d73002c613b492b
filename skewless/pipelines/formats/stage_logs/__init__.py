"""The format of the stage logs."""

from skewless.pipelines.formats.stage_logs.record_builder import (
    Collector,
    PackedRecord,
    ServedWinners,
    is_audited,
)
from skewless.pipelines.formats.stage_logs.records import (
    DEGRADED_PIN,
    AuditRecords,
    Records,
    RequestRecords,
    StageBatch,
    WinRecords,
    decode_batch,
    encode_batch,
    joined,
    logged_types,
)

__all__ = [
    "DEGRADED_PIN",
    "AuditRecords",
    "Collector",
    "PackedRecord",
    "Records",
    "RequestRecords",
    "ServedWinners",
    "StageBatch",
    "WinRecords",
    "decode_batch",
    "encode_batch",
    "is_audited",
    "joined",
    "logged_types",
]
