"""benchmarks/programs.py rewritten for JAX, with masks for branches and `lax` for loops."""

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.programs import CUTOFF, DAYS, KNOCK_OUT, LEVELS, STRIKE, TICK, TICKS, TOLERANCE


def _correction(anomaly, phase, eccentricity):
    residual = anomaly - eccentricity * jnp.sin(anomaly) - phase
    return residual / (1 - eccentricity * jnp.cos(anomaly))


def _anomaly(phase, eccentricity):
    def improve(carry):
        correction = _correction(carry[0], phase, eccentricity)
        return carry[0] - correction, correction

    first = jnp.where(eccentricity < 0.8, phase, jnp.pi), 1.0
    return lax.while_loop(lambda carry: abs(carry[1]) >= 1e-12, improve, first)[0]


def kepler(phase, eccentricity):
    return jnp.cos(_anomaly(phase, eccentricity)) - eccentricity


def kepler_at_the_root(phase, eccentricity):
    """One more Newton step from the root has the root's derivatives, so the loop needs none."""
    root = _anomaly(*lax.stop_gradient((phase, eccentricity)))
    return jnp.cos(root - _correction(root, phase, eccentricity)) - eccentricity


def _log_return(market, interval, draw):
    _, sigma, interest = market
    return (interest - sigma**2 / 2) * interval + sigma * interval**0.5 * draw


def _payoff(market, price, out):
    return jnp.where(out, 0.0, jnp.maximum(price - STRIKE, 0) * jnp.exp(-market[2]))


def barrier(market, draws):
    def move(carry, draw):
        price = carry[0] * jnp.exp(_log_return(market, 1 / len(draws), draw))
        return (price, carry[1] | (price < KNOCK_OUT)), None

    return _payoff(market, *lax.scan(move, (market[0], False), draws, unroll=8)[0])


def barrier_in_logs(market, draws):
    path = _log_return(market, 1 / len(draws), draws).cumsum()
    last, lowest = market[0] * jnp.exp(path[-1]), market[0] * jnp.exp(path.min())
    return _payoff(market, last, lowest < KNOCK_OUT)


def kalman(model, readings):
    def absorb(carry, reading):
        level, uncertainty, loss = carry
        level, uncertainty = model[0] * level, model[0] * model[0] * uncertainty + model[1]
        missing = jnp.isnan(reading)
        innovation = jnp.where(missing, 0.0, reading) - level  # a NaN would reach the gradient
        variance = uncertainty + model[2]
        gain = uncertainty / variance
        surprise = 0.5 * (jnp.log(variance) + innovation * innovation / variance)
        return (
            jnp.where(missing, level, level + gain * innovation),
            jnp.where(missing, uncertainty, (1 - gain) * uncertainty),
            loss + jnp.where(missing, 0.0, surprise),
        ), None

    return lax.scan(absorb, (0.0, 1.0, 0.0), readings)[0][2]


def counts(weights, features, events):
    shape, expected = jnp.exp(weights[2]), jnp.exp(weights[0] + weights[1] * features)
    ways = lax.lgamma(events + shape) - lax.lgamma(shape) - lax.lgamma(events + 1)
    total = shape + expected
    return -(ways + shape * jnp.log(shape / total) + events * jnp.log(expected / total)).sum()


def epidemic(rates):
    def flow(state):
        caught = rates[0] * state[0] * state[1]
        healthy = rates[2] * (1 - state[0] - state[1]) - caught
        return jnp.stack([healthy, caught - rates[1] * state[1]])

    def attempt(carry):
        day, step, state = carry
        step = jnp.minimum(step, DAYS - day)
        a = flow(state)
        b = flow(state + step * (1 / 2 * a))
        c = flow(state + step * (3 / 4 * b))
        fine = state + step * (2 / 9 * a + 1 / 3 * b + 4 / 9 * c)
        coarse = state + step * (7 / 24 * a + 1 / 4 * b + 1 / 3 * c + 1 / 8 * flow(fine))
        miss = abs(fine - coarse).max() / TOLERANCE
        kept = miss <= 1
        factor = jnp.where(miss < 0.3, 1.25, jnp.where(kept, 1.0, 0.5))
        return jnp.where(kept, day + step, day), step * factor, jnp.where(kept, fine, state)

    first = 0.0, 0.1, jnp.array([0.999, 0.001])
    return lax.while_loop(lambda carry: carry[0] < DAYS, attempt, first)[2][1]


def predators(rates):
    def tick(animals, _):
        hares, lynxes = animals
        encounters = hares * lynxes
        hares += TICK * (rates[0] * hares - rates[1] * encounters)
        lynxes += TICK * (rates[2] * encounters - rates[3] * lynxes)
        return (hares, lynxes), None

    hares, lynxes = lax.scan(tick, (10.0, 5.0), length=TICKS)[0]
    return hares + lynxes


def cluster(positions):
    r2 = sum((positions[:, None, axis] - positions[None, :, axis]) ** 2 for axis in range(3))
    near = jnp.tri(len(positions), k=-1, dtype=bool) & (r2 < CUTOFF**2)
    attraction = jnp.where(near, 1 / jnp.where(near, r2, 1.0), 0.0) ** 3  # r2 is 0 on the diagonal
    return 4 * (attraction * attraction - attraction).sum()


def american_put(market):
    price, sigma, interest = market
    rise, accrual = jnp.exp(sigma * LEVELS**-0.5), jnp.exp(interest / LEVELS)
    p_rise = (accrual - 1 / rise) / (rise - 1 / rise)

    # A scan cannot shrink its arrays. What wraps round stays in nodes that the tree has left.
    def step_back(carry, _):
        stock, option = carry[0] * rise, carry[1]
        waiting = (p_rise * jnp.roll(option, -1) + (1 - p_rise) * option) / accrual
        return (stock, jnp.maximum(waiting, STRIKE - stock)), None

    stock = price * rise ** (2.0 * jnp.arange(LEVELS + 1) - LEVELS)
    _, option = lax.scan(step_back, (stock, jnp.maximum(STRIKE - stock, 0)), length=LEVELS)[0]
    return option[0]


def forward(f, argnums=0):
    """`value_and_grad` by forward mode, in one pass."""
    slopes_and_value = jax.jacfwd(lambda *args: (f(*args),) * 2, argnums, has_aux=True)
    return lambda *args: slopes_and_value(*args)[::-1]


reverse = jax.value_and_grad

# Reverse mode cannot pass a `while_loop`, and forward mode is too slow for 648 coordinates.
CANDIDATES = {
    "kepler": [jax.vmap(forward(kepler, (0, 1))), jax.vmap(reverse(kepler_at_the_root, (0, 1)))],
    "barrier": [
        jax.vmap(mode(f), in_axes=(None, 0))
        for f in (barrier, barrier_in_logs)
        for mode in (forward, reverse)
    ],
    "kalman": [forward(kalman), reverse(kalman)],
    "counts": [forward(counts), reverse(counts)],
    "epidemic": [forward(epidemic)],
    "predators": [forward(predators), reverse(predators)],
    "cluster": [reverse(cluster)],
    "american_put": [forward(american_put), reverse(american_put)],
}
