"""Scripts in the API of Karpathy's micrograd 0.1.0. They run unchanged on it and on ours."""

import math
import random
import tracemalloc

from worker import per_call
from workloads import moons_data

from micrograd.engine import Value
from micrograd.nn import MLP


def _demo(forward):
    random.seed(1337)
    model = MLP(2, [16, 16, 1])
    X, Y = (array.tolist() for array in moons_data()[:2])

    def loss():
        scores = [forward(model, list(map(Value, x))) for x in X]
        shortfalls = [(1 + -y * score).relu() for y, score in zip(Y, scores, strict=True)]
        return sum(shortfalls) * (1 / len(X)) + 1e-4 * sum(p * p for p in model.parameters())

    def step():
        total = loss()
        model.zero_grad()
        total.backward()
        for p in model.parameters():
            p.data -= 0.01 * p.grad
        return total.data

    return loss, step


def _by_hand(model, x):
    for layer in model.layers:
        x = [sum((w * v for w, v in zip(n.w, x, strict=True)), n.b) for n in layer.neurons]
        x = x if layer is model.layers[-1] else [v.relu() for v in x]
    return x[0]


def demo(row):
    _, step = _demo(_by_hand if row == "by_hand" else lambda model, x: model(x))
    return [step(), step()], per_call(step, 4)


def tiny(row):
    def with_all_operators():
        a, b, c = Value(2.0), Value(3.0), Value(-1.0)
        d = a * b - c
        e = (d / a + b).relu() ** 2 - a
        e.backward()
        return e.data, a.grad, b.grad

    def with_three():
        a, b, c = Value(2.0), Value(3.0), Value(-1.0)
        d = a * b + c
        e = (d * a + b).relu() * d + a
        e.backward()
        return e.data, a.grad, b.grad

    run = with_three if row == "tiny" else with_all_operators
    return run(), per_call(run, 20_000)


def _product(a, b):
    out = Value(a.data * b.data, (a, b), "*")

    def _backward():
        a.grad += b.data * out.grad
        b.grad += a.data * out.grad

    out._backward = _backward
    return out


def _tanh(x):
    t = math.tanh(x.data)
    out = Value(t, (x,), "tanh")

    def _backward():
        x.grad += (1 - t * t) * out.grad

    out._backward = _backward
    return out


def closures(_):
    """Every inner node is made by hand, as the lecture teaches."""

    def run():
        x = y = Value(0.9)
        for _ in range(50):
            y = _tanh(_product(y, Value(1.1)))
        y.backward()
        return y.data, x.grad

    return run(), per_call(run, 2000)


def memory(_):
    loss, _ = _demo(_by_hand)
    nodes, waiting = set(), [loss()]
    while waiting:
        fresh = waiting.pop()._prev - nodes
        nodes |= fresh
        waiting += fresh

    def bytes_per_node():
        tracemalloc.start()
        total = loss()
        total.backward()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return held / len(nodes)

    return [len(nodes)], bytes_per_node
