"""Trains gradient-boosted trees on the earlier lists, judges them on the later ones, and saves them."""

import argparse
from collections import Counter

import lightgbm
import numpy as np
import onnxmltools
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.metrics import ndcg_score, roc_auc_score

import skewless

SPLIT = "2021-11-15T16:43:25"  # Four lists in five come before it.
FILMS_PER_LIST = 24


def trained(samples: skewless.Batch) -> lightgbm.LGBMClassifier:
    model = lightgbm.LGBMClassifier(n_estimators=200, learning_rate=0.05, n_jobs=1, verbose=-1)
    return model.fit(samples.matrix, samples.labels["clicked"].astype(int), sample_weight=samples.weight)


def popularity(earlier: skewless.Batch, later: skewless.Batch) -> np.ndarray:
    """Each film's clicks in the training period."""
    films = np.array(earlier.columns["item"].to_pylist())
    clicks = Counter(films[earlier.labels["clicked"] == 1].tolist())
    return np.array([clicks[film] for film in later.columns["item"].to_pylist()])


def report(name: str, scores: np.ndarray, samples: skewless.Batch) -> None:
    assert (samples.groups == FILMS_PER_LIST).all()
    clicked = samples.labels["clicked"].reshape(-1, FILMS_PER_LIST)
    has_click = clicked.any(axis=1)
    ndcg = ndcg_score(clicked[has_click], scores.reshape(clicked.shape)[has_click], k=10)
    print(f"{name:<24} AUC {roc_auc_score(clicked.ravel(), scores):.3f}   NDCG@10 {ndcg:.3f}")


def main(samples: str, out: str) -> None:
    feed = skewless.Feed(samples, columns=["item"])
    earlier, later = (part.arrays() for part in feed.split(SPLIT))
    model = trained(earlier)

    print(f"Trained on {len(earlier.groups):,} lists, and judged on the {len(later.groups):,} after them.")
    report("Popularity", popularity(earlier, later), later)
    report("Click rate so far", later.dense[:, feed.spec.dense_names.index("film_ctr_1h")], later)
    report("Model", model.booster_.predict(later.matrix), later)

    inputs = [("matrix", FloatTensorType([None, model.n_features_in_]))]
    exported = onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=False)
    print(f"Saved model {skewless.save_model(exported, out, feed.spec)} to {out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples")
    parser.add_argument("out")
    main(**vars(parser.parse_args()))
