"""Time every public call at three sizes, each ten times the last: python benchmarks/scaling.py

It needs the `all` extra. Each job prepares its input for a size n and returns the call to time.
"""

import copy
import pickle
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from run import amount

import micrograd as m
from micrograd import Value, nn
from micrograd.testing import check_gradients

SCRATCH = tempfile.TemporaryDirectory()
FILE = Path(SCRATCH.name) / "weights.json"


def chain(x, n):
    y = x
    for _ in range(n // 3):
        y = m.sin(y) * 0.9 + x
    return y


def on_chain(call):
    def job(n):
        x = Value(0.3, label="x")
        y = chain(x, n)
        return lambda: call(y, x)

    return job


def valley(x):
    return np.sum(7 * (x[1:] - x[:-1] ** 2) ** 2 + np.cos(x[:-1]))


def network(weights):
    return nn.MLP(7, [weights // 11, 3], activation=m.tanh, seed=0)


def cases(n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 7)), rng.integers(3, size=n)


def fitting(weights=363, rows=100, as_lists=False, **options):
    model, (X, Y) = network(weights), cases(rows)
    X, Y = (X.tolist(), Y.tolist()) if as_lists else (X, Y)
    options |= {"loss": nn.cross_entropy, "optimizer": nn.Adam(model.parameters()), "epochs": 1}
    return lambda: nn.fit(model, X, Y, progress=False, **options)


def tall_jacobian(n):
    t = np.linspace(0, 1, n)
    return lambda: m.jacobian(lambda p: p[0] * np.exp(p[1] * t) + p[2])(np.ones(3))


def mapping(n):
    program, X = m.compile(m.grad(valley), np.ones(7)), cases(n)[0]
    return lambda: program.map(X)


def solving(n):
    a = np.random.default_rng(0).normal(size=(int(n**0.5),) * 2)
    return lambda: m.grad(lambda a: np.linalg.solve(a, a[0]).sum())(a)


def rooting(n):
    ones = np.ones(int(n**0.5))
    return lambda: m.grad(lambda a: m.implicit(lambda x: x**3 + x.mean() - a, ones).sum())(2.0)


def stepping(n):
    model = network(n)
    optimizer = nn.Adam(model.parameters())

    def step(x, y):
        optimizer.zero_grad()
        nn.cross_entropy(model(x), y).backward()
        optimizer.step()

    return lambda: m.compile(lambda x, y: step(x, y), [0.3] * 7, 1)


def predicting(n, compiled):
    model, X = network(363), cases(n)[0]
    return lambda: nn.predict(model, X, compiled=compiled)


def checking(n):
    model, x = network(n), [0.3] * 7
    return lambda: check_gradients(lambda: nn.cross_entropy(model(x), 1), wrt=model.parameters())


def storing(call):
    def job(n):
        nn.save(model := network(n), FILE)
        return lambda: call(model, FILE)

    return job


# What is timed, what n counts, the first n, and the job.
JOBS = [
    ("`backward`", "nodes", 3000, on_chain(lambda y, x: y.backward())),
    ("`grad`", "nodes", 3000, lambda n: lambda: m.grad(chain)(0.3, n)),
    ("`jacobian`", "outputs", 1000, tall_jacobian),
    ("`hvp`", "inputs", 100, lambda n: lambda: m.hvp(valley, np.ones(n), np.ones(n))),
    ("`hessian`", "entries", 10_000, lambda n: lambda: m.hessian(valley)(np.ones(int(n**0.5)))),
    (
        "`hessian`, sparse",
        "inputs",
        500,
        lambda n: lambda: m.hessian(valley, sparse=True)(np.ones(n)),
    ),
    (
        "`np.median` under `grad`",
        "items",
        300,
        lambda n: lambda: m.grad(np.median)(cases(n)[0][:, 0]),
    ),
    ("`np.linalg.solve` under `grad`", "entries", 100, solving),
    ("`implicit`", "entries", 100, rooting),
    ("`compile`, a training step", "weights", 300, stepping),
    (
        "`compile`, a chain",
        "nodes",
        3000,
        lambda n: lambda: m.compile(m.grad(lambda x: chain(x, n)), 1),
    ),
    ("`compile`, a sum", "inputs", 100, lambda n: lambda: m.compile(m.grad(valley), np.ones(n))),
    ("`map`", "rows", 10_000, mapping),
    ("`fit` eager, per case", "rows", 30, lambda n: fitting(rows=n, batch_size=1, compiled=False)),
    (
        "`fit` eager, in batches",
        "rows",
        30,
        lambda n: fitting(rows=n, batch_size=13, compiled=False),
    ),
    ("`fit`, per case", "rows", 10_000, lambda n: fitting(rows=n, batch_size=1)),
    ("`fit`, in batches", "rows", 10_000, lambda n: fitting(rows=n, batch_size=13)),
    ("`fit`, from lists", "rows", 10_000, lambda n: fitting(rows=n, as_lists=True, batch_size=13)),
    ("`fit` again, on 100 rows", "weights", 1000, lambda n: fitting(weights=n, compiled=True)),
    ("`predict` eager", "rows", 30, lambda n: predicting(n, False)),
    ("`predict`", "rows", 10_000, lambda n: predicting(n, None)),
    ("`check_gradients`", "weights", 100, checking),
    ("`draw`, as SVG", "nodes", 1000, on_chain(lambda y, x: m.draw(y).pipe(format="svg"))),
    ("`explore`", "nodes", 1000, on_chain(lambda y, x: m.explore(y).html)),
    ("`explain`", "nodes", 1000, on_chain(lambda y, x: str(m.explain(y, x)))),
    ("`save`", "weights", 1000, storing(nn.save)),
    ("`load`", "weights", 1000, storing(nn.load)),
    ("`pickle`, there and back", "nodes", 3000, on_chain(lambda *g: pickle.loads(pickle.dumps(g)))),
    ("`deepcopy`", "nodes", 3000, on_chain(lambda *g: copy.deepcopy(g))),
]


def seconds(call):
    """The better of two runs, since the first may load libraries."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


if __name__ == "__main__":
    print("| Call | n | Time at n | at 10 n | at 100 n |\n|---|---|---|---|---|")
    for title, unit, n, job in JOBS:
        if all(word in title for word in sys.argv[1:]):
            times = [amount(seconds(job(n * scale))) for scale in (1, 10, 100)]
            print(f"| {' | '.join([title, f'{n:,} {unit}', *times])} |", flush=True)
