"""Trains one model on staged samples and on an impression-time join, and judges both on served features."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score
from traffic import PAGE_SIZE, SPAN_MS, START_MS, write_traffic

import skewless

SPLIT_MS = START_MS + SPAN_MS * 7 // 10
METRICS = ("AUC", "NDCG@5", "Log loss", "Predicted / real clicks")


def build_samples(folder: Path) -> list[skewless.Feed]:
    """As served, and as a join at impression time gives them, which is what `samples` does with no state."""

    def run(command: str, *options: object) -> None:
        common = [Path(__file__).parent, "--scene", "feed", "--data", folder]
        arguments = map(str, [command, *common, *options])
        subprocess.run([sys.executable, "-m", "skewless", *arguments], check=True, stdout=subprocess.DEVNULL)

    until = "--until", START_MS + 2 * SPAN_MS
    run("replay", "--rows", folder / "requests.parquet", "--state", folder / "state")
    run("samples", *until, "--state", folder / "state", "--out", folder / "staged.parquet")
    run("samples", *until, "--out", folder / "naive.parquet")
    columns = ["request_id", "verified"]
    return [skewless.Feed(folder / f"{name}.parquet", columns=columns) for name in ("staged", "naive")]


def trained(samples: skewless.Batch) -> lightgbm.Booster:
    settings = {
        "objective": "binary",
        "learning_rate": 0.05,
        "num_leaves": 8,
        "num_threads": 1,
        "verbose": -1,
    }
    return lightgbm.train(settings, lightgbm.Dataset(samples.matrix, samples.labels["clicked"]), 150)


def judged(model: lightgbm.Booster, samples: skewless.Batch) -> list[float]:
    page = np.array(samples.columns["request_id"].to_pylist())
    rows = page.argsort(kind="stable")
    # The impression-time join splits at each impression's own time, so it may cut a page in two.
    _, sizes = np.unique(page, return_counts=True)
    pages = rows[(sizes == PAGE_SIZE).repeat(sizes)].reshape(-1, PAGE_SIZE)
    scores, clicked = model.predict(samples.matrix)[pages], samples.labels["clicked"][pages]
    has_click = clicked.any(axis=1)
    return [
        roc_auc_score(clicked.ravel(), scores.ravel()),
        ndcg_score(clicked[has_click], scores[has_click], k=5),
        log_loss(clicked.ravel(), scores.ravel()),
        scores.sum() / clicked.sum(),
    ]


def experiment(seed: int, visits: int, scroll_ms: int) -> list[list[float]]:
    with tempfile.TemporaryDirectory() as scratch:
        write_traffic(Path(scratch, "data"), seed, visits, scroll_ms)
        staged, naive = build_samples(Path(scratch, "data"))
        (staged_train, served), (naive_train, joined) = (
            [part.arrays() for part in feed.split(SPLIT_MS)] for feed in (staged, naive)
        )
    if not all(served.columns["verified"].to_pylist()):
        sys.exit("some of the samples to judge on do not hold the features that were served")
    ours, theirs = trained(staged_train), trained(naive_train)
    results = [judged(ours, served), judged(theirs, served), judged(theirs, joined)]
    print(f"Seed {seed}: {np.round(results, 5).tolist()}", file=sys.stderr)
    return results


def main(seeds: int, visits: int, scroll_s: float) -> None:
    results = np.array([experiment(seed, visits, round(scroll_s * 1000)) for seed in range(seeds)])
    staged, naive, believed = results.transpose(1, 0, 2)
    rows = {
        "Staged samples, judged as served": staged,
        "Impression-time join, judged as served": naive,
        "The first less the second": staged - naive,
        "Impression-time join, judged on its own join": believed,
    }
    print(f"| Mean ± standard deviation of {seeds} seeds | {' | '.join(METRICS)} |")
    print("|---" * (1 + len(METRICS)) + "|")
    for name, values in rows.items():
        spreads = values.std(axis=0, ddof=min(1, seeds - 1))
        cells = (
            f"{mean:.4f} ± {spread:.4f}" for mean, spread in zip(values.mean(axis=0), spreads, strict=True)
        )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--visits", type=int, default=2000)
    parser.add_argument("--scroll-s", type=float, default=6, help="Seconds between a page's impressions.")
    main(**vars(parser.parse_args()))
