"""Adds to archived rows a column that was declared after they were ingested, using the source's files."""

from collections.abc import Collection

from skewless.online.commit_log.rewriting import Segments, split_by_commit
from skewless.pipelines.formats.archive import HistoryMatch, archived_names
from skewless.pipelines.specs import Source, SourceRows


def fill_columns(segments: Segments, leaf: Source, columns: Collection[str], history: SourceRows) -> int:
    """Copies the columns from `history` to the matching archived rows, and returns how many gained one.

    A commit is left as it is if none of its rows is in the history.
    """
    named = [archived_names(leaf)[column] for column in sorted(columns)]
    match, revised, filled = HistoryMatch(leaf, history, segments.commits(), segments.retractions()), {}, 0
    for number, (run, history_rows) in enumerate(zip(match.runs, match.history_rows, strict=True)):
        if lacking := [name for name in named if name not in run.rows.columns]:
            assert run.rows.commit is not None
            matched = run.rows.commit[history_rows >= 0]
            filled, touched = filled + len(matched), set(matched.tolist())
            for commit, rows in split_by_commit(run.commits, match.completed(number, lacking)):
                if commit.number in touched:
                    note = commit.note._replace(filled=[*run.filled, *lacking])
                    revised[commit.number] = commit._replace(note=note).with_rows(rows)
    segments.replace(revised)
    return filled
