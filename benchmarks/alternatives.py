"""Time public calls beside what one might use instead: python benchmarks/alternatives.py [NAME ...]

It needs the `all` extra, pandas, JAX, PyTorch and HIPS autograd. A row runs if its title contains
a NAME. Each job prepares its input for a size n, and returns our call and the peer's, in float64.
A first call includes compiling, and its two results must agree. Ratios above 1 mean we are slower.
All rows share one process, so a first call may reuse code that an earlier row compiled.
"""

import gc
import statistics
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import autograd
import autograd.numpy as anp
import graphviz
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import torch
from run import amount
from scipy import optimize
from sklearn import exceptions, neural_network

import micrograd as m
from micrograd import Value, nn
from micrograd.testing import check_gradients

jax.config.update("jax_enable_x64", True)
torch.set_default_dtype(torch.float64)
SCRATCH = tempfile.TemporaryDirectory()


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


# A problem takes a size and a kind of NumPy, and returns a function and a point.
def springs(n, xp):
    return lambda x: xp.sum(xp.sqrt(1 + (x[1:] - x[:-1]) ** 2)) + xp.mean(xp.cosh(x)), normal(n)


def logistic(n, xp):
    X, y = normal(n, 20), normal(n) > 0
    return lambda w: xp.mean(xp.logaddexp(0, X @ w) - y * (X @ w)) + 0.01 * w @ w, normal(20) / 5


def peak(n, xp):
    t = np.linspace(-3, 3, n)
    return lambda p: p[0] * xp.exp(-((t - p[1]) ** 2) / p[2]) + p[3], np.array([2, 0.3, 1.5, 0.1])


def process(n, xp):
    gaps, y = np.subtract.outer(normal(n), normal(n)) ** 2, normal(n)

    def surprise(p):
        K = p[0] * xp.exp(-gaps / p[1]) + p[2] * np.eye(n)
        return y @ xp.linalg.solve(K, y) + xp.linalg.slogdet(K)[1]

    return surprise, np.array([1.0, 2.0, 0.3])


def shortfall(n, xp):
    return lambda x: xp.mean(xp.sort(x)[: n // 10]), normal(n)


def pendulum(n, xp):
    def step(angle, speed, drag):
        speed = speed - 0.01 * (xp.sin(angle) + drag * speed)
        return angle + 0.01 * speed, speed

    def swing(p):
        state = p[0], 0.0
        if xp is jnp:  # JAX would unroll a loop of Python's
            return jax.lax.fori_loop(0, n, lambda _, state: step(*state, p[1]), state)[0]
        for _ in range(n):
            state = step(*state, p[1])
        return state[0]

    return swing, np.array([1.0, 0.2])


def lazy(build, *args):
    """A call that builds its function the first time."""
    built = cache(build)
    return lambda: built()(*args)


def derivative(library, name, f):
    if name in ("grad", "value_and_grad", "jacobian", "hessian"):
        return getattr(library, name)(f)
    if library is m:
        return lambda x: getattr(m, name)(f, x, np.ones(len(x)))
    if library is jax:
        return lambda x: jax.jvp(jax.grad(f) if name == "hvp" else f, (x,), (np.ones(len(x)),))[1]
    if name == "hvp":
        return lambda x: autograd.hessian_vector_product(f)(x, np.ones(len(x)))
    return lambda x: autograd.make_jvp(f)(x)(np.ones(len(x)))[1]


def eager(name, problem, n):
    (f, x), (g, _) = problem(n, np), problem(n, anp)
    return lambda: derivative(m, name, f)(x), lambda: derivative(autograd, name, g)(x)


def compiled(name, problem, n):
    (f, x), (g, _) = problem(n, np), problem(n, jnp)
    # Forward mode is what a user of JAX would pick for a tall Jacobian.
    jitted = jax.jit(jax.jacfwd(g) if name == "jacobian" else derivative(jax, name, g))
    return lazy(lambda: m.compile(derivative(m, name, f), x), x), lambda: np.asarray(jitted(x))


def passing_data(n):
    def loss(xp):
        return lambda w, X, y: xp.mean((xp.tanh(X @ w) - y) ** 2)

    args, jitted = (normal(8), normal(n, 8), normal(n)), jax.jit(jax.grad(loss(jnp)))
    ours = lazy(lambda: m.compile(m.grad(loss(np)), *args), *args)
    return ours, lambda: np.asarray(jitted(*args))


def mapping(form, n):
    def yields(xp):
        return lambda r: r[0] * xp.exp(-(r[1] ** 2)) / (1 + r[2] ** 2) + xp.sin(r[0] * r[2])

    rows, jitted = form(normal(n, 3)), jax.jit(jax.vmap(jax.grad(yields(jnp))))
    ours = lazy(lambda: m.compile(m.grad(yields(np)), np.ones(3)).map, rows)
    return ours, lambda: np.asarray(jitted(np.asarray(rows)))


def mapping_frame(n):
    def payment(loan):
        return loan["sum"] * loan["rate"] / (1 - (1 + loan["rate"]) ** -loan["years"])

    loans = pd.DataFrame(1 + abs(normal(n, 3)), columns=["sum", "rate", "years"])
    return lazy(lambda: m.compile(payment, dict(loans.iloc[0])).map, loans), lambda: payment(loans)


def rooting(n):
    A, b = np.eye(n) + normal(n, n) / (4 * n**0.5), normal(n)
    root = optimize.fsolve(lambda x: A @ x + np.tanh(x) - b, b, xtol=1e-12)

    def by_hand():
        slopes = autograd.jacobian(lambda x: A @ x + anp.tanh(x) - b)(root)
        return np.linalg.solve(slopes.T, np.ones(n))

    return lambda: m.grad(lambda b: sum(m.implicit(lambda x: A @ x + np.tanh(x) - b, root)))(
        b
    ), by_hand


def minimizing(job, n):
    (f, x), (g, _) = logistic(n, np), logistic(n, anp if job is eager else jnp)
    ours, theirs = m.value_and_grad(f), autograd.value_and_grad(g)
    if job is compiled:
        theirs = jax.jit(jax.value_and_grad(g))
    build = cache(lambda: m.compile(ours, x) if job is compiled else ours)
    solve = partial(optimize.minimize, x0=x, jac=True, method="L-BFGS-B")
    return lambda: solve(build()).fun, lambda: solve(theirs).fun


def twins(width, dropout=0.0):
    """A 20-width-5 network, and PyTorch's with the same weights."""
    layers = (
        nn.Layer(20, width, activation=m.tanh, seed=0),
        nn.Layer(width, 5, nonlin=False, seed=1),
    )
    copies = torch.nn.Linear(20, width), torch.nn.Linear(width, 5)
    for layer, copy in zip(layers, copies, strict=True):
        copy.weight.data = torch.tensor([[w.data for w in unit.w] for unit in layer.neurons])
        copy.bias.data.zero_()
    ours, theirs = ([kind.Dropout(dropout)] if dropout else [] for kind in (nn, torch.nn))
    model = nn.Sequential(layers[0], *ours, layers[1])
    return model, torch.nn.Sequential(copies[0], torch.nn.Tanh(), *theirs, copies[1])


def cases(n):
    X = normal(n, 20)
    return X, np.argmax(X @ normal(20, 5), axis=1)


def fitting(n, width=40, dropout=0.0, rate=0.01, form=np.asarray, held=False):
    """Five epochs of Adam in shuffled batches of 50, beside the usual loop in PyTorch."""
    (model, twin), (X, y), (X_held, y_held) = twins(width, dropout), cases(n), cases(n // 4)
    adam, peer = nn.Adam(model.parameters(), lr=rate), torch.optim.Adam(twin.parameters(), lr=1.0)
    schedule = torch.optim.lr_scheduler.LambdaLR(peer, rate if callable(rate) else lambda _: rate)
    options = {"loss": nn.cross_entropy, "optimizer": adam, "batch_size": 50, "epochs": 5}
    options |= {"validation": (X_held, y_held) if held else None, "seed": 0, "progress": False}
    rows, loss = form(X), torch.nn.functional.cross_entropy

    def theirs():
        inputs, targets = torch.tensor(np.asarray(rows)), torch.tensor(y)
        for _ in range(5):
            total = 0.0
            for picked in torch.randperm(n).split(50):
                peer.zero_grad()
                (error := loss(twin.train()(inputs[picked]), targets[picked])).backward()
                peer.step()
                schedule.step()
                total += error.item() * len(picked)
            if held:
                with torch.no_grad():
                    loss(twin.eval()(torch.tensor(X_held)), torch.tensor(y_held)).item()
        return total / n

    return lambda: nn.fit(model, rows, y, **options).loss[-1], theirs


def predicting(n, width=40, form=np.asarray):
    (model, twin), X = twins(width), form(normal(n, 20))
    theirs = torch.no_grad()(lambda: twin(torch.tensor(np.asarray(X))))
    return lambda: nn.predict(model, X), theirs


def estimating(name, predicts, n):
    X, y = cases(n)
    y = X[:, 0] * X[:, 1] + X[:, 2] if name == "Regressor" else y
    options = {"max_iter": 20, "n_iter_no_change": 20, "learning_rate_init": 0.02, "alpha": 1e-4}
    kinds = nn, neural_network
    pair = [getattr(kind, f"MLP{name}")(random_state=0, **options) for kind in kinds]
    if predicts:
        return [partial(e.fit(X, y).score, X, y) for e in pair]
    return [lambda e=e: e.fit(X, y).score(X, y) for e in pair]


def storing(n):
    (model, twin), path = twins(n // 26), Path(SCRATCH.name)

    def ours():
        nn.save(model, path / "weights.json")
        nn.load(model, path / "weights.json")
        return model.parameters()[0].data

    def theirs():
        torch.save(twin.state_dict(), path / "weights.pt")
        twin.load_state_dict(torch.load(path / "weights.pt"))
        return twin[0].weight[0, 0].item()

    return ours, theirs


def exporting(n):
    (model, twin), X = twins(n // 26), torch.tensor(normal(256, 20))
    exported = cache(lambda: nn.to_torch(model, [0.0] * 20))

    def step(module):
        (loss := module(X).square().mean()).backward()
        return loss.item()

    return lambda: step(exported()), lambda: step(twin)


def checking(n):
    (f, x), (g, _) = springs(n, np), springs(n, torch)
    tensor = torch.tensor(x, requires_grad=True)
    return lambda: check_gradients(f, x) is None, lambda: torch.autograd.gradcheck(g, tensor)


def lecture_picture(root):
    """A record for each node and an oval for each op, as in Karpathy's lecture."""
    picture, waiting, seen = graphviz.Digraph(graph_attr={"rankdir": "LR"}), [root], {root}
    for v in waiting:
        picture.node(str(id(v)), f"{{ data {v.data:.4f} | grad {v.grad:.4f} }}", shape="record")
        if v._op:
            picture.node(f"{id(v)}op", v._op)
            picture.edge(f"{id(v)}op", str(id(v)))
        picture.edges((str(id(child)), f"{id(v)}op") for child in v._prev)
        waiting += set(v._prev) - seen
        seen.update(v._prev)
    return picture


def svg(picture):
    return picture.pipe("svg", encoding="utf-8")


def picturing(show, n):
    model = nn.MLP(3, [4, 4, 1], activation=m.tanh, seed=0)
    loss = sum((model([Value(x) for x in row]) - 1) ** 2 for row in normal(n, 3))
    loss.backward()
    return (lambda: "svg" in show(loss), lambda: "svg" in svg(lecture_picture(loss)))


HIPS, JAX, TORCH, SKLEARN = "autograd", "JAX", "PyTorch", "scikit-learn"
DERIVATIVES = [
    ("grad", springs, "inputs", (10, 5000), (10, 2000)),
    ("grad", logistic, "rows of 20", (30, 2000), (30, 2000)),
    ("grad", pendulum, "steps", (10, 1000), (10, 1000)),
    ("grad", process, "points", (8, 50), (8, 50)),
    ("grad", shortfall, "items", (20, 5000), (20, 200)),
    ("jacobian", peak, "outputs", (20, 1000), (20, 2000)),
    ("hessian", springs, "inputs", (10, 200), (10, 200)),
    ("hessian", logistic, "rows of 20", (30, 300), (30, 300)),
    ("hvp", springs, "inputs", (10, 2000), (10, 1000)),
    ("jvp", peak, "outputs", (20, 5000), (20, 2000)),
]
# What is timed, what n counts, the sizes, the peer, and the job.
JOBS = [
    *[
        (f"`{d}` eager, {p.__name__}", unit, ns, HIPS, partial(eager, d, p))
        for d, p, unit, ns, _ in DERIVATIVES
    ],
    *[
        (f"`{d}` compiled, {p.__name__}", unit, ns, JAX, partial(compiled, d, p))
        for d, p, unit, _, ns in DERIVATIVES
    ],
    ("`grad` compiled, data passed in", "rows of 8", (30, 2000), JAX, passing_data),
    ("`map`, array", "rows", (100, 1_000_000), JAX, partial(mapping, np.asarray)),
    ("`map`, lists", "rows", (100, 100_000), JAX, partial(mapping, np.ndarray.tolist)),
    ("`map`, frame", "rows", (100, 1_000_000), "pandas", mapping_frame),
    ("`implicit`", "unknowns", (5, 100), HIPS, rooting),
    ("`minimize`, eager gradient", "rows of 20", (50, 500), HIPS, partial(minimizing, eager)),
    ("`minimize`, compiled gradient", "rows of 20", (50, 2000), JAX, partial(minimizing, compiled)),
    ("`fit`", "rows", (200, 10_000), TORCH, fitting),
    ("`fit`, wide", "units", (200, 2000), TORCH, lambda n: fitting(1000, width=n, rate=0.001)),
    ("`fit`, validation", "rows", (200, 10_000), TORCH, partial(fitting, held=True)),
    ("`fit`, dropout", "rows", (200, 10_000), TORCH, partial(fitting, dropout=0.2)),
    (
        "`fit`, schedule",
        "rows",
        (200, 10_000),
        TORCH,
        partial(fitting, rate=lambda t: 0.01 * 0.999**t),
    ),
    ("`fit`, frame", "rows", (200, 10_000), TORCH, partial(fitting, form=pd.DataFrame)),
    ("`predict`, array", "rows", (1, 100_000), TORCH, predicting),
    ("`predict`, frame", "rows", (10, 100_000), TORCH, partial(predicting, form=pd.DataFrame)),
    ("`predict`, wide", "units", (200, 2000), TORCH, lambda n: predicting(100, width=n)),
    ("`MLPClassifier.fit`", "rows", (200, 5000), SKLEARN, partial(estimating, "Classifier", False)),
    ("`MLPRegressor.fit`", "rows", (200, 5000), SKLEARN, partial(estimating, "Regressor", False)),
    (
        "`MLPClassifier.score`",
        "rows",
        (200, 5000),
        SKLEARN,
        partial(estimating, "Classifier", True),
    ),
    ("`save` and `load`", "weights", (260, 52_000), TORCH, storing),
    ("`to_torch`, a step", "weights", (260, 52_000), TORCH, exporting),
    ("`check_gradients`", "inputs", (5, 500), TORCH, checking),
    ("`draw`", "cases", (1, 10), "Graphviz", partial(picturing, lambda y: svg(m.draw(y)))),
    ("`explore`", "cases", (1, 10), "Graphviz", partial(picturing, lambda y: m.explore(y).html)),
]


def timed(call):
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def again(call):
    """The median of as many calls as fit in 0.1 s, and at least one."""
    times, end = [], time.perf_counter() + 0.1
    while time.perf_counter() < end:
        times.append(timed(call)[0])
    return statistics.median(times)


def measure(title, calls):
    gc.collect()
    firsts, results = zip(*map(timed, calls), strict=True)
    # Two trainings draw different random numbers, so only their quality can agree.
    rtol, atol = (0.2, 0.1) if "fit`" in title or "MLP" in title else (1e-6, 1e-9)
    np.testing.assert_allclose(*map(np.asarray, results), rtol, atol, err_msg=title)
    return zip(firsts, map(again, calls), strict=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
    measure("Loading both compilers", compiled("grad", springs, 2))
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser imports much of PyTorch
    gc.freeze()  # or else every collection would scan the peers' modules
    print("| Call | Size | Ours, first / again | Peer | Peer, first / again | Ratio |")
    print("|---" * 6 + "|")
    for title, unit, sizes, peer, job in JOBS:
        if any(name in title.replace("`", "") for name in sys.argv[1:] or [""]):
            for n in sizes:
                ours, theirs = measure(title, job(n))
                times = [" / ".join(map(amount, pair)) for pair in (ours, theirs)]
                ratios = " / ".join(f"{a / b:.2f}" for a, b in zip(ours, theirs, strict=True))
                cells = title, f"{n:,} {unit}", times[0], peer, times[1], ratios
                print(f"| {' | '.join(cells)} |", flush=True)
