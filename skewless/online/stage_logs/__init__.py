"""What a request and a win leave behind."""

from skewless.online.stage_logs.call import SceneCall
from skewless.online.stage_logs.erasure import erase_from_logs
from skewless.online.stage_logs.kafka_destination import KafkaLog
from skewless.online.stage_logs.reading import LogFileIndex, log_files
from skewless.online.stage_logs.tokens import ParsedToken, Tokens
from skewless.online.stage_logs.writer import LogSink, StageLog

__all__ = [
    "KafkaLog",
    "LogFileIndex",
    "LogSink",
    "ParsedToken",
    "SceneCall",
    "StageLog",
    "Tokens",
    "erase_from_logs",
    "log_files",
]
