from skewless.jobs.streaming.topics.log_tail import tail_files
from skewless.jobs.streaming.topics.reader import ALONE
from skewless.online.stage_logs.reading import log_files
from tests.support.sample_runs import feed, record, serve


def test_a_file_that_goes_while_the_logs_are_read_is_passed_over(tmp_path):
    state = serve(tmp_path, feed(), [record("a", 1, 0)])
    [log] = log_files(state)
    for name in ("x.log", "y.log"):
        log.with_name(name).write_bytes(log.read_bytes())
    first, removed, last = log_files(state)

    tails = tail_files(state, "s", {}, ALONE, ())
    read = [next(tails)]
    removed.unlink()
    read += tails

    assert [(name, tail.offset) for name, tail in read] == [(p.name, p.stat().st_size) for p in (first, last)]
