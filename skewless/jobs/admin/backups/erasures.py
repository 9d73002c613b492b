"""Keeps a restore from bringing back the keys that were forgotten after its backup was taken.

Only the state that was backed up knows those. So a backup names that state, and a restore reads its list.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from skewless.errors import InputError, StateError
from skewless.files import replace_file
from skewless.online.commit_log import Segments, declared_columns
from skewless.online.stage_logs import erase_from_logs
from skewless.online.state import ForgottenKeys, read_notes_file
from skewless.pipelines.formats.state_folder import encode_notes, layout

_ADVICE = (
    "Give --forgotten-from with the folder of the state that was backed up, or with a current copy of its "
    f"{layout.FORGOTTEN}. If no key has been forgotten since the backup, give --nothing-forgotten"
)


def origin_of(state: Path) -> dict[str, str]:
    """The id and path by which a backup names its state. A restored state inherits the id."""
    secret = read_notes_file(state / layout.SECRET).get("secret", "")
    own_id = hashlib.sha256(f"origin {secret}".encode()).hexdigest()[:16]
    return {"id": read_notes_file(state / layout.ORIGIN).get("id", own_id), "path": str(state.absolute())}


def current_forgotten_keys(unpacked: Path, given: Path | None, nothing_forgotten: bool) -> dict[str, Any]:
    """Reads today's list of forgotten keys: from `given`, or else from the state that was backed up.

    The user's word that `nothing_forgotten` counts only if there is no list to read.
    """
    origin = read_notes_file(unpacked / layout.ORIGIN)
    if given is None:
        given = Path(origin.get("path", ""))
        if not origin or not _is_state_of(given, origin):
            if nothing_forgotten:
                return {}
            raise StateError(f"restore cannot tell which keys were forgotten after this backup. {_ADVICE}")
        _refuse_if_superseded(given, origin)
    elif not given.is_file() and not _is_state_of(given, origin):
        raise InputError(f"{given} is not the state that was backed up. {_ADVICE}")
    notes = read_notes_file(given if given.is_file() else given / layout.FORGOTTEN)
    own = read_notes_file(unpacked / layout.FORGOTTEN)
    if (given.is_file() and notes.keys() != {"salt", "keys"}) or _not_covered(own, notes):
        raise InputError(f"{given} has no list of forgotten keys that is as new as the backup. {_ADVICE}")
    return notes


def note_restored(unpacked: Path, state: Path) -> None:
    """Records this state in the one that was backed up, since it may replace that and forget more keys.

    This comes before `unpacked` is published as `state`, so that no kill leaves a state that is not recorded.
    """
    origin = read_notes_file(unpacked / layout.ORIGIN)
    if origin and (original := Path(origin["path"])) != state.absolute() and _is_state_of(original, origin):
        paths = {*read_notes_file(original / layout.RESTORED).get("paths", ()), str(state.absolute())}
        with suppress(OSError):  # It may be on a disk that has failed.
            replace_file(original / layout.RESTORED, encode_notes({"paths": sorted(paths)}))


def _refuse_if_superseded(original: Path, origin: Mapping[str, str]) -> None:
    """Raises `StateError` if a state restored from the original has forgotten keys that it has not."""
    known = read_notes_file(original / layout.FORGOTTEN)
    for other in map(Path, read_notes_file(original / layout.RESTORED).get("paths", ())):
        if _is_state_of(other, origin) and _not_covered(read_notes_file(other / layout.FORGOTTEN), known):
            raise StateError(
                f"{other} was restored from {original}, and has forgotten keys since. Give --forgotten-from "
                "with the one of them that is in use"
            )


def erase_later_keys(unpacked: Path, notes: Mapping[str, Any]) -> list[str]:
    """Erases the keys in `notes` that the backup's own list lacks. Returns warnings."""
    if not (later := _not_covered(notes, read_notes_file(unpacked / layout.FORGOTTEN))):
        return []
    keys = ForgottenKeys({**notes, "keys": later})
    Segments.of_closed_state(unpacked).drop_rows(
        lambda run: keys.rows(declared_columns(run), len(run.rows), run.commits[0].source)
    )
    erase_from_logs(unpacked, keys.rows)
    replace_file(unpacked / layout.FORGOTTEN, encode_notes(notes))
    if not (quarantine := unpacked / layout.QUARANTINE).exists():
        return []
    quarantine.unlink()  # Its rows have no types, so a hash cannot find a key in them.
    return [f"{layout.QUARANTINE} may hold forgotten keys, so it was not restored; the backup still has it"]


def _is_state_of(folder: Path, origin: Mapping[str, str]) -> bool:
    """Whether the folder is the backup's state. A backup of release 0.1.0 names none, so any state passes."""
    return (folder / layout.MARKER).is_file() and (not origin or origin_of(folder)["id"] == origin["id"])


def _not_covered(notes: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, dict[str, int]]:
    """The erasures in `notes` that `others` do not cover, by column."""
    beyond = {}
    for name, keys in notes.get("keys", {}).items():
        known = others.get("keys", {}).get(name, {})
        if new := {key: time_ms for key, time_ms in keys.items() if known.get(key, time_ms - 1) < time_ms}:
            beyond[name] = new
    return beyond
