"""This library, through its public calls."""

import random
import time

import numpy as np
import workloads as w
from worker import per_call, quickest

import micrograd
from benchmarks import programs, steps
from micrograd import Value, dot, math, nn, relu, value_and_grad


def _expression(p):
    return w.expression(micrograd, *p)


def gradient(row):
    f, point = value_and_grad(_expression), list(w.POINT)
    if row != "grad":
        f = micrograd.compile(f, point)
    value, slopes = f(point)
    return [value, *slopes], per_call(lambda: f(point), 2000 if row == "grad" else 200_000)


plain_gradient = gradient


def _per_step(train, epochs, steps_per_epoch):
    """The extra time of a longer `fit`, which leaves compiling out, as for the peers."""
    seconds = [per_call(lambda n=n: train(n), 1) for n in (1, 1 + epochs)]
    return lambda: (seconds[1]() - seconds[0]()) / (epochs * steps_per_epoch)


def _mlp(widths, layers, **options):
    model = nn.MLP(widths[0], widths[1:], **options)
    for layer, (weights, _) in zip(model.layers, layers, strict=True):
        for neuron, column in zip(layer.neurons, weights.T.tolist(), strict=True):
            neuron.w = list(map(Value, column))
    return model


def fit(row):
    net = w.NETS[row]
    X, Y, layers = w.net_data(net)
    activation = getattr(micrograd, net.activation)
    output = activation if net.activation == "sigmoid" else None
    model = _mlp(net.widths, layers, activation=activation, output=output)
    first = model.state_dict()

    def train(epochs):
        model.load_state_dict(first)
        optimizer = nn.SGD(model.parameters(), lr=net.lr, momentum=net.momentum)
        options = {"batch_size": net.batch, "shuffle": False, "compiled": True}
        loss = getattr(nn, net.loss)
        return nn.fit(model, X, Y, loss=loss, optimizer=optimizer, epochs=epochs, **options).loss

    return train(w.CHECKED_EPOCHS)[-1:], _per_step(train, 12 * net.epochs, net.cases // net.batch)


def ode(row):
    from micrograd.compiler.runtime import native
    from micrograd.tracing.flow import source

    def build():
        native._build.cache_clear()  # or only the first turn would run LLVM and read the source
        source._rewritten_code.cache_clear()
        return micrograd.compile(value_and_grad(w.ode), w.ODE_POINT)

    program = build()
    value, slopes = program(w.ODE_POINT)
    measure = (
        per_call(build, 1) if row == "ode_build" else per_call(lambda: program(w.ODE_POINT), 500)
    )
    return [value, *slopes], measure


def curve(_):
    program = micrograd.compile(micrograd.grad(lambda p, x: w.curve(np, p, x)), w.CURVE_POINT, 0.0)

    def run():
        return program.map(w.CURVE_POINT, w.CURVE_XS, shared=0)

    return abs(run()).sum(axis=0), per_call(run, 100)


class Transformer(nn.Module):
    def __init__(self, matrices):
        self.w = {k: [list(map(Value, row)) for row in m.tolist()] for k, m in matrices.items()}

    def __call__(self, tokens):
        def linear(name, x):
            return [dot(row, x) for row in self.w[name]]

        def norm(x):
            scale = (dot(x, x) / len(x) + 1e-5) ** -0.5
            return [v * scale for v in x]

        def add(a, b):
            return [x + y for x, y in zip(a, b, strict=True)]

        keys, values, logits, size = [], [], [], w.WIDTH // w.HEADS
        for token, place in zip(tokens, self.w["position"], strict=True):
            x = add([micrograd.take(c, token) for c in zip(*self.w["token"], strict=True)], place)
            normed = norm(x)
            query = linear("query", normed)
            keys.append(linear("key", normed))
            values.append(linear("value", normed))
            attended = []
            for start in range(0, w.WIDTH, size):
                head = slice(start, start + size)
                attention = nn.softmax([dot(query[head], key[head]) / size**0.5 for key in keys])
                attended += [
                    dot(attention, [v[j] for v in values]) for j in range(start, start + size)
                ]
            x = add(x, linear("mix", attended))
            x = add(x, linear("down", [relu(v) for v in linear("up", norm(x))]))
            logits.append(linear("head", x))
        return logits


def transformer(row):
    batch, epochs = w.TRANSFORMERS[row]
    X, Y, matrices = w.transformer_data()

    def loss(logits, targets):
        return micrograd.total(map(nn.cross_entropy, logits, targets)) / len(targets)

    def train(epochs):
        model = Transformer(matrices)
        optimizer = nn.Adam(model.parameters(), lr=w.TRANSFORMER_LR)
        options = {"batch_size": batch, "shuffle": False, "compiled": True}
        return nn.fit(model, X, Y, loss=loss, optimizer=optimizer, epochs=epochs, **options).loss

    return train(w.CHECKED_EPOCHS)[-1:], _per_step(train, 20 * epochs, w.SEQUENCES // batch)


def moons(_):
    X, Y, layers = w.moons_data()
    model = _mlp([2, 16, 16, 1], layers)
    optimizer = nn.SGD(model.parameters(), lr=w.MOONS_LR)
    history = nn.fit(model, X, Y, loss=nn.hinge, optimizer=optimizer, epochs=w.MOONS_STEPS)
    return [history.loss[w.CHECKED_EPOCHS - 1]], None


def _compiled(name, args):
    f = value_and_grad(programs.PROGRAMS[name], programs.differentiated(name))
    compiled = micrograd.compile(f, *programs.one_call(name, args))
    if name in programs.MAPPED:
        return lambda: compiled.map(*args, shared=programs.MAPPED[name])
    return lambda: compiled(*args)


def program(row):
    run, measure = quickest([_compiled(row, programs.arguments(row))])
    return w.checked_numbers(*run()), measure


def compile_time(row):
    """The seconds to a first result, since `map` compiles when it is first called."""
    import scipy.sparse  # noqa: F401

    f, args = (None, programs.arguments(row)) if row in programs.PROGRAMS else _job(row)
    micrograd.compile(lambda x: x, 1.0)  # loads the compiler, which a process does only once
    began = time.perf_counter()
    micrograd.compile(f, *args)(*args) if f else _compiled(row, args)()
    return [time.perf_counter() - began], None


def _job(row):
    """A function to compile, and its arguments."""
    if row == "process":
        return micrograd.grad(lambda p: w.likelihood(np, np.linalg.solve, p)), [w.KERNEL_POINT]
    if row == "bundle":
        sightings, point = w.bundle_data()
        return micrograd.jacobian(lambda x: w.bundle(math, sightings, x), sparse=True), [point]
    random.seed(0)
    if row == "step_moons":
        return steps.moons_step(*[array.tolist() for array in w.moons_data()[:2]]), [0.1]
    return steps.language_step(), [[0, 3, 5, 7, 1, 9, 12, 0], 0.01]


def job(row, is_eager=False):
    f, args = _job(row)
    f = f if is_eager else micrograd.compile(f, *args)
    result = [f(*args) for _ in range(3)][-1]
    numbers = abs(result).sum(axis=0) if row == "bundle" else np.ravel(result)
    return numbers, quickest([lambda: f(*args)])[1]


def gpt(_, is_eager=False):
    """The whole of a run. Each length of word has a program of its own."""
    from micrograd.compiler.runtime import native

    def train(count):
        native._build.cache_clear()
        random.seed(0)
        step, programs = steps.gpt_step(w.GPT_STEPS), {}
        for number, tokens in enumerate(w.words()[:count]):
            if len(tokens) not in programs:
                programs[len(tokens)] = (
                    step if is_eager else micrograd.compile(step, tokens, number)
                )
            loss = programs[len(tokens)](tokens, number)
        return loss

    return [train(5)], per_call(lambda: train(w.GPT_STEPS), 1)
