"""The stage logs: what a request and a win leave behind, so that their samples can be rebuilt as served.

A `call` is one served request. `writer` queues its records and writes them to `segment_files`, and to the
topic that `kafka_destination` names, if any. `tokens` carry a call to whichever process gets its win.
`reading` and `erasure` serve `gc`, `backup` and `forget`.
"""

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
