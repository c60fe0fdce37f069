"""The problems that every contestant solves, with their data and first weights."""

from typing import NamedTuple

import numpy as np


class Net(NamedTuple):
    widths: list[int]
    activation: str
    loss: str
    cases: int
    batch: int
    lr: float
    momentum: float
    epochs: int  # in one timed run


NETS = {
    "fit_6_2_1": Net([6, 2, 1], "sigmoid", "squared_error", 64, 64, 0.5, 0.9, 100_000),
    "fit_2_16_16_1": Net([2, 16, 16, 1], "relu", "hinge", 100, 100, 0.01, 0.0, 20_000),
    "fit_64_64_10": Net([64, 64, 10], "tanh", "cross_entropy", 1024, 32, 0.05, 0.0, 400),
    "fit_784_128_10": Net([784, 128, 10], "relu", "cross_entropy", 1024, 64, 0.01, 0.0, 60),
}
CHECKED_EPOCHS = 3  # contestants must agree on the loss of this epoch


def net_data(net):
    """X, Y, and a (weights, biases) pair for each layer."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(net.cases, net.widths[0]))
    Y = {
        "squared_error": (X[:, 0] * X[:, 1] > 0) * 1.0,
        "hinge": np.sign(X[:, 0] * X[:, 1]),
        "cross_entropy": X[:, :10].argmax(axis=1),
    }[net.loss]
    shapes = zip(net.widths, net.widths[1:], strict=False)
    return X, Y, [(rng.normal(size=(n, m)) / n**0.5, np.zeros(m)) for n, m in shapes]


POINT = (0.7, 1.3, 0.4)


def expression(m, x, y, z):
    """Thirty ops. `m` is the module that has exp, log and so on."""
    a = m.sin(x * y) + m.exp(-z) * x
    b = m.log(1 + a * a) / (y + 2) - m.tanh(z * x)
    c = m.sqrt(a * a + b * b + 1) * m.cos(y - z)
    return c * a + b * z - 0.5 * (c + x)


ODE_STEPS, ODE_POINT = 10_000, (1.1, 0.4, 0.1, 0.4)


def euler_step(prey, predators, a, b, c, d):
    meetings = prey * predators
    return (
        prey + 0.001 * (a * prey - b * meetings),
        predators + 0.001 * (c * meetings - d * predators),
    )


def ode(p):
    """Lotka and Volterra's equations, as a plain loop."""
    state = 10.0, 5.0
    for _ in range(ODE_STEPS):
        state = euler_step(*state, p[0], p[1], p[2], p[3])
    return state[0] + state[1]


CURVE_POINT, CURVE_XS = np.array([2.0, 0.7, 3.0, 0.1]), np.linspace(0, 5, 100_000)


def curve(m, p, x):
    """A damped wave."""
    return p[0] * m.exp(-p[1] * x) * m.cos(p[2] * x) + p[3]


WIDTH, HEADS, POSITIONS, TOKENS = 16, 4, 8, 27
TRANSFORMERS = {"transformer_1": (1, 20), "transformer_32": (32, 60)}  # batch size, timed epochs
SEQUENCES, TRANSFORMER_LR = 256, 1e-3


def transformer_data():
    """X, Y and the matrices. A matrix has a row for each output, or for each token or position."""
    rng = np.random.default_rng(0)
    text = rng.integers(TOKENS, size=(SEQUENCES, POSITIONS + 1))
    shapes = {"token": (TOKENS, WIDTH), "position": (POSITIONS, WIDTH), "head": (TOKENS, WIDTH)}
    shapes |= dict.fromkeys(("query", "key", "value", "mix"), (WIDTH, WIDTH))
    shapes |= {"up": (4 * WIDTH, WIDTH), "down": (WIDTH, 4 * WIDTH)}
    return text[:, :-1], text[:, 1:], {k: 0.2 * rng.normal(size=s) for k, s in shapes.items()}


MOONS_STEPS, MOONS_LR = 2000, 0.1


def moons_data():
    """Two noisy half circles, and first weights for a 2-16-16-1 network."""
    turn = np.linspace(0, np.pi, 50)
    upper = np.column_stack([np.cos(turn), np.sin(turn)])
    X = np.vstack([upper, [1, 0.5] - upper]) + 0.1 * np.random.default_rng(0).normal(size=(100, 2))
    return X, np.repeat([-1.0, 1.0], 50), net_data(NETS["fit_2_16_16_1"])[2]


def checked_numbers(value, slopes):
    """All of a program's value and gradient, or a sum for each column if it was called by rows."""
    if np.ndim(value) == 0:
        return [value, *np.ravel(slopes)]
    table = np.column_stack([value, *(slopes if isinstance(slopes, tuple) else [slopes])])
    return np.linspace(1, 2, len(table)) @ abs(table)  # unequal weights catch rows out of order


TIMES = np.random.default_rng(0).uniform(0, 10, 100)
HEIGHTS = np.sin(TIMES) + 0.1 * np.random.default_rng(1).normal(size=100)
GAPS, KERNEL_POINT = (TIMES[:, None] - TIMES) ** 2, np.array([0.0, 0.0, -3.0])


def likelihood(m, solve, p):
    """That of a Gaussian process. `m` is NumPy or its like, and `solve` takes a lower triangle."""
    k = m.exp(p[0]) * m.exp(-0.5 * GAPS / m.exp(p[1]) ** 2) + m.exp(p[2]) * np.eye(len(GAPS))
    lower = m.linalg.cholesky(k)
    a = solve(lower, HEIGHTS)
    return -0.5 * a @ a - m.log(m.diag(lower)).sum()


CAMERAS, SPOTS = 12, 300


def bundle_data():
    """Five sightings of each spot, and a point of 960 numbers."""
    rng = np.random.default_rng(0)
    pairs = [(c, s) for s in range(SPOTS) for c in rng.choice(CAMERAS, 5, replace=False).tolist()]
    sightings = [(*pair, *rng.normal(size=2).tolist()) for pair in pairs]
    return sightings, rng.uniform(0.1, 1, 5 * CAMERAS + 3 * SPOTS)


def bundle(m, sightings, x):
    """Bundle adjustment: 3,000 residuals, whose Jacobian has 24,000 nonzeros."""
    residuals = []
    for camera, spot, u, v in sightings:
        yaw, tx, ty, tz, focus = x[5 * camera : 5 * camera + 5]
        px, py, pz = x[5 * CAMERAS + 3 * spot : 5 * CAMERAS + 3 * spot + 3]
        a, b = m.cos(yaw) * px + m.sin(yaw) * pz + tx, py + ty
        depth = m.cos(yaw) * pz - m.sin(yaw) * px + tz + 5
        scale = focus * (1 + 0.01 * (a * a + b * b) / (depth * depth)) / depth
        residuals += [scale * a - u, scale * b - v]
    return residuals


GPT_STEPS = 1000


def words():
    """One for each step, of 3 to 8 letters between two end marks."""
    rng = np.random.default_rng(0)
    return [[0, *rng.integers(1, 27, n).tolist(), 0] for n in rng.integers(3, 9, GPT_STEPS)]
