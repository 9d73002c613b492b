"""Names the files and folders inside a state folder, and checks the marker file that identifies one.

The manual's page on stored formats says what each of them holds.
"""

import hashlib
import json
import re
from collections.abc import Iterable

from skewless.errors import StateError, too_new

STATE_VERSION = 1

MARKER = "skewless-state.json"
LEASE = "writer.lock"
COMMIT_LOCK = "commit.lock"
UPKEEP_LOCK = "upkeep.lock"
FOLDER_LOCK = "folder.lock"
CHANGE_LOCK = "change.lock"
RELEASES = "releases.json"
LAST_OPENED = "last-opened"
FOLLOWERS = "followers"
CLAIMS = "claims"
STREAMS = "streams"
DROP_REQUEST = "drop.request"
EXPIRE_REQUEST = "expire.request"
UPKEEP_FAILURE = "upkeep.failure"
HANDOVER = "handover"
ERASING = "erasing.commits"
FORGOTTEN = "forgotten.json"
TRIMMED = "trimmed.json"
LOADS = "loads.json"
SPANNING = "spanning.commits"
ERASURES = "erasures.json"
BINDING = "store.json"
BINDING_LOCK = "store.lock"
RESTORED = "restored.json"
ORIGIN = "origin.json"
SECRET = "secret"
SERVING = "serving"
STORE = "store"
ARCHIVE = "archive"
PLANS = "plans"
MODELS = "models"
QUARANTINE = "quarantine/ingest.jsonl"
QUARANTINE_LOCK = "quarantine.lock"
LOGS = "logs"
LOG_SUFFIX = ".log"

_SEGMENT = re.compile(r"([0-9]{16})\.commits")


def marker_text() -> str:
    return json.dumps({"version": STATE_VERSION}) + "\n"


def check_marker(content: bytes, name: str) -> None:
    """Raises `StateError` if the marker file is damaged or was written by a newer release."""
    try:
        refuse_newer(json.loads(content)["version"], name)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise StateError(f"{name} is damaged: it should hold {marker_text().strip()}") from None


def refuse_newer(version: int, name: str) -> None:
    if version > STATE_VERSION:
        raise StateError(too_new(f"{name}: this state", version, STATE_VERSION))


def plan_file(fingerprint: str) -> str:
    return f"{PLANS}/{fingerprint}.json"


def model_id_of(content: bytes) -> str:
    """Returns a model's id, which is a hash of its file."""
    return hashlib.sha256(content).hexdigest()[:16]


def check_model(content: bytes, model_id: str, name: str) -> None:
    """Raises `StateError` if a saved model's content no longer matches its id."""
    if model_id_of(content) != model_id:
        raise StateError(f"{name} is damaged: it no longer has the hash that it is named for")


def model_file(model_id: str) -> str:
    return f"{MODELS}/{model_id}.onnx"


def scene_folder(scene: str) -> str:
    """Returns the folder of a scene's stage logs. It is a safe path whatever the scene's name.

    The hash separates names that differ only in letter case or in characters that were replaced.
    """
    readable = re.sub(r"[^A-Za-z0-9_]", "_", scene)[:40]
    return f"{LOGS}/{readable}-{hashlib.sha256(scene.encode()).hexdigest()[:8]}"


def segment_name(first_commit: int) -> str:
    return f"{first_commit:016d}.commits"


def segment_starts(names: Iterable[str]) -> list[int]:
    """Returns the first commit number of each archive segment among the file names, in order."""
    return sorted(int(match[1]) for name in names if (match := _SEGMENT.fullmatch(name)))
