"""Gives archived rows a column that was declared after they were ingested, from the source's history."""

from collections.abc import Collection

from skewless.online.commit_log.rewriting import Segments, split_by_commit
from skewless.pipelines.formats.archive import HistoryMatch, archived_names
from skewless.pipelines.specs import Source, SourceRows


def fill_columns(segments: Segments, leaf: Source, columns: Collection[str], history: SourceRows) -> int:
    """Gives how many rows gained a column. A commit none of whose rows is in the history stays as it is."""
    named = [archived_names(leaf)[column] for column in sorted(columns)]
    pairing, revised, filled = HistoryMatch(leaf, history, segments.commits()), {}, 0
    for number, (run, partners) in enumerate(zip(pairing.runs, pairing.history_rows, strict=True)):
        if lacking := [name for name in named if name not in run.rows.columns]:
            assert run.rows.commit is not None
            paired = run.rows.commit[partners >= 0]
            filled, touched = filled + len(paired), set(paired.tolist())
            for commit, rows in split_by_commit(run.commits, pairing.completed(number, lacking)):
                if commit.number in touched:
                    note = commit.note._replace(filled=[*run.filled, *lacking])
                    revised[commit.number] = commit._replace(note=note).with_rows(rows)
    segments.replace(revised)
    return filled
