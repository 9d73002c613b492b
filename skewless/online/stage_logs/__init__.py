"""What a request and a win leave behind."""

from skewless.online.stage_logs.call import SceneCall
from skewless.online.stage_logs.kafka_destination import KafkaLog
from skewless.online.stage_logs.rewriting import batches_in, drop_records, log_files, remove_unless_grown
from skewless.online.stage_logs.tokens import ParsedToken, Tokens
from skewless.online.stage_logs.writer import LogSink, StageLog

__all__ = [
    "KafkaLog",
    "LogSink",
    "ParsedToken",
    "SceneCall",
    "StageLog",
    "Tokens",
    "batches_in",
    "drop_records",
    "log_files",
    "remove_unless_grown",
]
