"""Eight programs in ordinary Python, written with no thought of a compiler, and their data."""

import numpy as np

from micrograd import math

STRIKE, KNOCK_OUT = 100, 80
DAYS, TOLERANCE = 400, 1e-10
TICKS, TICK = 1_000_000, 1e-5
CUTOFF = 2.5
LEVELS = 500


def kepler(phase, eccentricity):
    """Where a planet is along its orbit's long axis. Newton's method runs until it settles."""
    anomaly = phase if eccentricity < 0.8 else math.pi
    while True:
        residual = anomaly - eccentricity * math.sin(anomaly) - phase
        correction = residual / (1 - eccentricity * math.cos(anomaly))
        anomaly -= correction
        if abs(correction) < 1e-12:
            return math.cos(anomaly) - eccentricity


def barrier(market, draws):
    """What a down-and-out call pays on one random path, which ends as soon as it is knocked out."""
    price, sigma, interest = market
    interval = 1 / len(draws)
    for draw in draws:
        price *= math.exp((interest - sigma**2 / 2) * interval + sigma * math.sqrt(interval) * draw)
        if price < KNOCK_OUT:
            return 0.0
    return max(price - STRIKE, 0) * math.exp(-interest)


def kalman(model, readings):
    """A Kalman filter's negative log-likelihood, less a constant. It skips missing readings."""
    persistence, process_noise, sensor_noise = model
    level, uncertainty, loss = 0.0, 1.0, 0.0
    for reading in readings:
        level = persistence * level
        uncertainty = persistence * persistence * uncertainty + process_noise
        if math.isnan(reading):
            continue
        innovation = reading - level
        variance = uncertainty + sensor_noise
        gain = uncertainty / variance
        level += gain * innovation
        uncertainty *= 1 - gain
        loss += 0.5 * (math.log(variance) + innovation**2 / variance)
    return loss


def counts(weights, features, events):
    """The negative log-likelihood of a negative-binomial regression."""
    shape = math.exp(weights[2])

    def log_probability(x, k):
        expected = math.exp(weights[0] + weights[1] * x)
        ways = math.lgamma(k + shape) - math.lgamma(shape) - math.lgamma(k + 1)
        total = shape + expected
        return ways + shape * math.log(shape / total) + k * math.log(expected / total)

    return -sum(log_probability(x, k) for x, k in zip(features, events, strict=True))


def epidemic(rates):
    """The share infected at the end of an SIRS model, by Bogacki and Shampine's adaptive steps."""

    def flow(state):
        caught = rates[0] * state[0] * state[1]
        return [rates[2] * (1 - state[0] - state[1]) - caught, caught - rates[1] * state[1]]

    def advance(state, step, *stages):
        return [state[i] + step * sum(w * k[i] for w, k in stages) for i in range(len(state))]

    day, step, state = 0.0, 0.1, [0.999, 0.001]
    while day < DAYS:
        step = min(step, DAYS - day)
        a = flow(state)
        b = flow(advance(state, step, (1 / 2, a)))
        c = flow(advance(state, step, (3 / 4, b)))
        fine = advance(state, step, (2 / 9, a), (1 / 3, b), (4 / 9, c))
        coarse = advance(state, step, (7 / 24, a), (1 / 4, b), (1 / 3, c), (1 / 8, flow(fine)))
        miss = max(abs(x - y) for x, y in zip(fine, coarse, strict=True)) / TOLERANCE
        if miss <= 1:
            day, state = day + step, fine
        step *= 1.25 if miss < 0.3 else 1.0 if miss <= 1 else 0.5
    return state[1]


def predators(rates, ticks=TICKS):
    """Lotka and Volterra's equations, by far more Euler steps than could be unrolled."""
    hares, lynxes = 10.0, 5.0
    for _ in range(ticks):
        encounters = hares * lynxes
        hares += TICK * (rates[0] * hares - rates[1] * encounters)
        lynxes += TICK * (rates[2] * encounters - rates[3] * lynxes)
    return hares + lynxes


def cluster(positions):
    """The Lennard-Jones energy of each pair of atoms that is within the cutoff, added up."""
    potential = 0.0
    for i in range(len(positions)):
        for j in range(i):
            r2 = sum((positions[i][axis] - positions[j][axis]) ** 2 for axis in range(3))
            if r2 < CUTOFF**2:
                potential += 4 * (r2**-6 - r2**-3)
    return potential


def american_put(market, levels=LEVELS):
    """An option's price on a binomial tree, which two lists hold one level at a time."""
    price, sigma, interest = market
    rise = math.exp(sigma * math.sqrt(1 / levels))
    accrual = math.exp(interest / levels)
    p_rise = (accrual - 1 / rise) / (rise - 1 / rise)
    stock = [price * rise ** (2 * node - levels) for node in range(levels + 1)]
    option = [max(STRIKE - s, 0) for s in stock]
    for level in range(levels - 1, -1, -1):
        for node in range(level + 1):
            stock[node] *= rise
            waiting = (p_rise * option[node + 1] + (1 - p_rise) * option[node]) / accrual
            option[node] = max(waiting, STRIKE - stock[node])
    return option[0]


PROGRAMS = {
    f.__name__: f
    for f in (kepler, barrier, kalman, counts, epidemic, predators, cluster, american_put)
}
# The programs that are called once per row of their data, and the arguments that all rows share.
MAPPED = {"kepler": (), "barrier": (0,)}


def differentiated(name):
    """The arguments that a program's gradient is taken by."""
    return (0, 1) if name == "kepler" else 0


def arguments(name):
    """A program's data. For those in MAPPED, an argument has a row per call unless shared."""
    rng, market = np.random.default_rng(0), [101.0, 0.25, 0.03]
    match name:
        case "kepler":
            return rng.uniform(0.1, 6.1, 1_000_000), rng.uniform(0, 0.95, 1_000_000)
        case "barrier":
            return market, rng.normal(size=(100_000, 64))
        case "kalman":
            moves, noise = rng.normal(size=(2, 100_000))
            missing = rng.random(100_000) < 0.05
            return [0.99, 0.01, 1.0], np.where(missing, np.nan, 0.01 * moves.cumsum() + noise)
        case "counts":
            features = rng.normal(size=50_000)
            events = rng.negative_binomial(3, 3 / (3 + np.exp(1 + features / 2)))
            return [0.9, 0.4, 1.0], features, events.astype(float)
        case "epidemic":
            return ([0.5, 0.1, 0.01],)
        case "predators":
            return ([1.1, 0.4, 0.1, 0.4],)
        case "cluster":
            grid = 1.12 * np.array(list(np.ndindex(6, 6, 6)))
            return (rng.normal(grid, 0.05),)
        case "american_put":
            return (market,)
    raise KeyError(name)


def one_call(name, args, row=0):
    """The arguments of a single call: `args` themselves, or one row of them for those in MAPPED."""
    if name not in MAPPED:
        return args
    return tuple(arg if i in MAPPED[name] else arg[row] for i, arg in enumerate(args))
