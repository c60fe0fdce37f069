"""Training and predicting again in a process that has done so once, beside scikit-learn.

    python benchmarks/estimators.py

Each time is the median of interleaved repeats, on the 1,797 digits that scikit-learn ships. Then
come the scores of both on each of its bundled data sets.
"""

import statistics
import sys
import time
import warnings
from pathlib import Path

from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

sys.path.insert(0, str(Path(__file__).parent.parent))

import nn

EPOCHS, BATCH, ROWS = 100, 32, 300


def medians(calls, repeats):
    """The seconds that each call takes, after one of each that is not timed."""
    times = [[] for _ in calls]
    for _ in range(1 + repeats):
        for call, taken in zip(calls, times, strict=True):
            began = time.perf_counter()
            call()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken[1:]) for taken in times]


def report(task, ours, theirs, target):
    times = f"{ours * 1e3:8.3f} ms against {theirs * 1e3:8.3f} ms"
    print(f"  {task:<34}{times}: {theirs / ours:5.2f}x (target {target}x)")


def compare(hidden):
    X, y = datasets.load_digits(return_X_y=True)
    X = X / 16
    options = {"batch_size": BATCH, "max_iter": EPOCHS, "random_state": 0}
    ours = nn.MLPClassifier((hidden,), **options)
    theirs = neural_network.MLPClassifier((hidden,), alpha=0, n_iter_no_change=EPOCHS, **options)
    print(f"64-{hidden}-10")

    times = medians([lambda: ours.fit(X, y), lambda: theirs.fit(X, y)], 7)
    assert ours.n_iter_ == theirs.n_iter_ == EPOCHS
    assert (ours.predict(X) == theirs.predict(X)).mean() > 0.995
    report(f"fit, {EPOCHS} epochs of batch {BATCH}", *times, 10)

    model, rows = ours.model_, X[:ROWS]
    calls = [ours.predict, lambda rows: nn.predict(model, rows), theirs.predict]
    *times, peer = medians([lambda call=call: call(rows) for call in calls], 300)
    report(f"MLPClassifier.predict, {ROWS} rows", times[0], peer, 1)
    report(f"nn.predict, {ROWS} rows", times[1], peer, 1)

    # One step on one batch, so the time includes all that comes before it, and after it too.
    adam = nn.Adam(model.parameters())
    options = {"loss": nn.cross_entropy, "optimizer": adam, "epochs": 1, "progress": False}
    (again,) = medians([lambda: nn.fit(model, X[:BATCH], y[:BATCH], **options)], 30)
    assert nn.fit(model, X[:BATCH], y[:BATCH], **options).compiled
    pace = again * 1e6 / len(adam.params)
    print(f"  {'nn.fit again, with its first step':<34}{pace:8.3f} us a weight (target 2)")


def score(library, name):
    """The mean over five folds and three seeds, with default options."""
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    kind, y = (library.MLPRegressor, scale(y)) if name == "diabetes" else (library.MLPClassifier, y)
    pipelines = [make_pipeline(StandardScaler(), kind(random_state=seed)) for seed in range(3)]
    folds = KFold(5, shuffle=True, random_state=0)
    return statistics.mean(cross_val_score(p, X, y, cv=folds).mean() for p in pipelines)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    compare(64)
    compare(100)
    for name in ("iris", "wine", "breast_cancer", "digits", "diabetes"):
        print(f"{name:<14}{score(nn, name):.3f} against {score(neural_network, name):.3f}")
