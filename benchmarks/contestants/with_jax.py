"""JAX in float64, with whole loops inside `jit`."""

import functools

import jax
import jax.numpy as jnp
import workloads as w
from worker import per_call, quickest

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # quicker when each result is awaited


def _awaited(f, *args):
    args = jax.device_put(args)
    compiled = jax.jit(f).lower(*args).compile()
    return lambda: jax.block_until_ready(compiled(*args))


def gradient(_):
    point = jnp.array(w.POINT)
    f = jax.jit(jax.value_and_grad(lambda p: w.expression(jnp, *p)))
    value, slopes = f(point)
    return [value, *slopes], per_call(lambda: f(point), 10_000)


def _training(case_loss, update, first, X, Y, batch):
    """train(epochs) -> the last epoch's loss."""
    batches = tuple(jnp.asarray(a).reshape(-1, batch, *a.shape[1:]) for a in (X, Y))

    def step(state, cases):
        loss, grads = jax.value_and_grad(case_loss)(state[0], *cases)
        return update(state, grads), loss

    @functools.partial(jax.jit, static_argnums=0)
    def train(epochs, state, batches):
        def epoch(state, _):
            if len(X) == batch:
                return step(state, [a[0] for a in batches])
            state, losses = jax.lax.scan(step, state, batches)
            return state, losses.mean()

        return jax.lax.scan(epoch, state, length=epochs)

    first = jax.device_put(first)
    return lambda epochs: train(epochs, first, batches)[1].block_until_ready()


def _cross_entropy(logits, targets):
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(targets, logits.shape[-1])).sum(-1).mean()


def _net_training(net, X, Y, layers):
    activation = getattr(jax.nn, net.activation)

    def loss(layers, x, y):
        for weights, biases in layers[:-1]:
            x = activation(x @ weights + biases)
        x = x @ layers[-1][0] + layers[-1][1]
        if net.loss == "cross_entropy":
            return _cross_entropy(x, y)
        if net.loss == "hinge":
            return jax.nn.relu(1 - y * x[:, 0]).mean()
        return 0.5 * ((activation(x[:, 0]) - y) ** 2).mean()

    def update(state, grads):
        if not net.momentum:
            return (jax.tree.map(lambda p, g: p - net.lr * g, state[0], grads),)
        change = jax.tree.map(lambda c, g: net.momentum * c - net.lr * g, state[1], grads)
        return jax.tree.map(jnp.add, state[0], change), change

    first = (layers, jax.tree.map(lambda p: 0 * p, layers)) if net.momentum else (layers,)
    return _training(loss, update, first, X, Y, net.batch)


def _per_step(train, epochs, steps_per_epoch):
    train(epochs)
    whole = per_call(lambda: train(epochs), 1)
    return train(w.CHECKED_EPOCHS)[-1:], lambda: whole() / (epochs * steps_per_epoch)


def fit(row):
    net = w.NETS[row]
    return _per_step(_net_training(net, *w.net_data(net)), net.epochs, net.cases // net.batch)


def ode(_):
    def solve(p, unroll):
        def step(state, _):
            return w.euler_step(*state, *p), None

        return sum(jax.lax.scan(step, (10.0, 5.0), length=w.ODE_STEPS, unroll=unroll)[0])

    def by_forward_mode(p, unroll):
        return solve(p, unroll), jax.jacfwd(solve)(p, unroll)

    # Which mode and unrolling is quickest depends on the machine, so try them.
    runs = [
        _awaited(functools.partial(mode, unroll=unroll), w.ODE_POINT)
        for mode in (jax.value_and_grad(solve), by_forward_mode)
        for unroll in (1, 4)
    ]
    run = min(runs, key=lambda run: per_call(run, 20)())
    value, slopes = run()
    return [value, *slopes], per_call(run, 200)


def curve(_):
    model = functools.partial(w.curve, jnp)
    modes = jax.jacfwd(model), jax.vmap(jax.grad(model), in_axes=(None, 0))
    runs = [_awaited(mode, w.CURVE_POINT, w.CURVE_XS) for mode in modes]
    run = min(runs, key=lambda run: per_call(run, 20)())
    return abs(run()).sum(axis=0), per_call(run, 50)


def transformer(row):
    batch, epochs = w.TRANSFORMERS[row]
    X, Y, matrices = w.transformer_data()
    size, causal = w.WIDTH // w.HEADS, jnp.tril(jnp.ones((w.POSITIONS, w.POSITIONS), bool))

    def norm(x):
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)

    def loss(p, tokens, targets):
        x = p["token"][tokens] + p["position"]
        shape = (batch, w.POSITIONS, w.HEADS, size)
        q, k, v = ((norm(x) @ p[name].T).reshape(shape) for name in ("query", "key", "value"))
        scores = jnp.where(causal, jnp.einsum("bqhd,bkhd->bhqk", q, k) / size**0.5, -jnp.inf)
        x += jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape) @ p["mix"].T
        x += jax.nn.relu(norm(x) @ p["up"].T) @ p["down"].T
        return _cross_entropy(x @ p["head"].T, targets)

    def adam(state, grads):
        p, mean, square, t = state
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, grads)
        stride, unbias = w.TRANSFORMER_LR / (1 - 0.9**t), 1 / (1 - 0.999**t)
        p = jax.tree.map(
            lambda p, m, s: p - stride * m / (jnp.sqrt(s * unbias) + 1e-8), p, mean, square
        )
        return p, mean, square, t + 1

    zeros = jax.tree.map(lambda p: 0 * p, matrices)
    train = _training(loss, adam, (matrices, zeros, zeros, 1.0), X, Y, batch)
    return _per_step(train, epochs, w.SEQUENCES // batch)


def moons(_):
    net = w.NETS["fit_2_16_16_1"]._replace(lr=w.MOONS_LR)
    return [_net_training(net, *w.moons_data())(w.MOONS_STEPS)[w.CHECKED_EPOCHS - 1]], None


def program(row):
    # Imported here, so that the row that times a new process does not pay for them.
    from programs_in_jax import CANDIDATES

    from benchmarks.programs import arguments

    args = [jnp.asarray(arg) for arg in arguments(row)]
    run, measure = quickest([_awaited(f, *args) for f in CANDIDATES[row]])
    return w.checked_numbers(*run()), measure


def job(_):
    from jax.scipy.linalg import solve_triangular

    f = functools.partial(w.likelihood, jnp, functools.partial(solve_triangular, lower=True))
    run, measure = quickest([_awaited(mode(f), w.KERNEL_POINT) for mode in (jax.grad, jax.jacfwd)])
    return run(), measure
