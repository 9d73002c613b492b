import logging

import pytest

from skewless.jobs.progress import show_compiling


@pytest.fixture
def compile_at(monkeypatch):
    logger = logging.getLogger("skewless.kernels")
    monkeypatch.setattr(logger, "handlers", [])
    show_compiling()
    return lambda time_s: logger.handle(logging.makeLogRecord({"created": time_s, "levelno": logging.INFO}))


def test_compiling_is_announced_and_then_counted_every_few_seconds(compile_at, capsys, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(logging.getLogger(), "handlers", [])
        for time_s in range(100, 108):
            compile_at(time_s)

    assert capsys.readouterr() == (
        "",
        "Compiling kernels for this machine. Later runs reuse them.\n"
        "Compiling kernels: 3 done.\n"
        "Compiling kernels: 6 done.\n",
    )


def test_a_command_with_a_log_of_its_own_gets_the_record_and_no_line(compile_at, capsys, caplog):
    compile_at(100)

    assert (len(caplog.records), capsys.readouterr().err) == (1, "")
