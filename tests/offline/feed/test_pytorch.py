import importlib.util
import json
import os
import pickle
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest

from skewless import Feed, InputError
from tests.support.training import request_ms, write_numbered

needs_torch = pytest.mark.skipif(
    importlib.util.find_spec("torch") is None, reason="needs PyTorch: .venv/bin/python -m pip install torch"
)


def run_two_ranks(folder, split_ms):
    command = [sys.executable, Path(__file__).with_name("train_rank.py")]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([*command, rank, folder, str(split_ms)], env=environment) for rank in "01"]
    try:
        assert [rank.wait(400) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]


@needs_torch
@pytest.mark.slow
def test_two_processes_with_two_workers_each_train_in_step_on_every_sample_once(plan, tmp_path):
    # 225 training samples are one more than seven full steps, so one rank could easily stop a step early.
    write_numbered(plan, tmp_path / "samples", range(7), range(7, 150), range(150, 170), range(170, 300))

    one, two = run_two_ranks(tmp_path, request_ms(225))

    for steps in zip(one["epochs"], two["epochs"], strict=True):
        assert [len(steps[0]), len(steps[1]), one["steps"]] == [8, 8, 8]
        assert sorted(chain(*steps[0], *steps[1])) == list(range(225))
    assert one["epochs"][0] != one["epochs"][1]
    assert one["workers"] == two["workers"] == [0, 1] * 8
    assert one["first"] != one["last"] == two["last"]
    assert len(one["valid"]) == len(two["valid"])
    assert sorted(chain(*one["valid"], *two["valid"])) == list(range(225, 300))
    assert one["cursor"] == two["cursor"]
    for rank in one, two:
        assert rank["resumed"] == rank["epochs"][1][3:]
        assert "the ranks see different samples" in rank["refusal"]


def test_a_feed_can_be_sent_to_a_spawned_worker(plan, tmp_path):
    feed = Feed(write_numbered(plan, tmp_path, range(20)), columns=["item"])

    assert next(iter(pickle.loads(pickle.dumps(feed)))).columns == next(iter(feed)).columns


def test_without_pytorch_the_message_names_the_extra(plan, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "skewless.offline.feed.pytorch", raising=False)

    with pytest.raises(InputError, match=r"pip install '\.\[torch\]'"):
        Feed(write_numbered(plan, tmp_path, range(3))).torch_dataset()
