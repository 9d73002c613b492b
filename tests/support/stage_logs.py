"""Writes stage records directly, with no store behind them."""

from types import SimpleNamespace

from skewless.online.stage_logs.call import SceneCall
from skewless.pipelines.formats.stage_logs.record_builder import ServedWinners


def call_of(scene, number, request_id, columns, time_ms=0, pin=0, length=1):
    return SceneCall(scene, None, number, request_id, time_ms, columns, length, pin)


def log_bare_wins(log, plan, scene, number, request_id, columns, places):
    """As a token of format version 1 leaves them: with no digest, and null for what `columns` lack."""
    parsed_token = SimpleNamespace(plan=plan.fingerprint, scene=scene, call=number, request_id=request_id)
    log.wins_by_token(parsed_token, ServedWinners(places, None, columns, places), {}, is_own=True)
