"""Training steps written by hand, as tutorials teach. Each maker gives a step with new weights."""

import random

from micrograd import Value
from micrograd.nn import MLP

LETTERS = 27  # and one of them marks each end of a word


def matrix(rows, columns, spread):
    return [[Value(random.gauss(0, spread)) for _ in range(columns)] for _ in range(rows)]


def linear(table, x):
    return [sum(w * v for w, v in zip(row, x, strict=True)) for row in table]


def add(xs, ys):
    return [x + y for x, y in zip(xs, ys, strict=True)]


def softmax(logits):
    top = max(v.data for v in logits)
    exps = [(v - top).exp() for v in logits]
    whole = sum(exps)
    return [e / whole for e in exps]


def normalise(x):
    scale = (sum(v * v for v in x) / len(x) + 1e-5) ** -0.5
    return [v * scale for v in x]


def moons_step(X, Y):
    """A hinge loss with a penalty, an accuracy read from `.data`, and an update by hand."""
    model = MLP(2, [16, 16, 1])

    def step(rate):
        pairs = list(zip(Y, [model(x) for x in X], strict=True))
        loss = sum((1 - y * score).relu() for y, score in pairs) / len(X)
        loss += 1e-4 * sum(p * p for p in model.parameters())
        accuracy = sum((score.data > 0) == (y > 0) for y, score in pairs) / len(X)
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= rate * p.grad
        return loss.data, accuracy

    return step


def language_step(width=16):
    """A recurrent network in lists of Values, with tokens as indices, and RMSprop with clipping."""
    embedding, recurrent, head = tables = [matrix(n, width, 0.2) for n in (LETTERS, width, LETTERS)]
    weights = [w for table in tables for row in table for w in row]
    squares = [Value(0.0) for _ in weights]

    def step(tokens, rate):
        state, loss = [0.0] * width, 0.0
        for i in range(len(tokens) - 1):
            state = [v.tanh() for v in add(embedding[tokens[i]], linear(recurrent, state))]
            loss -= softmax(linear(head, state))[tokens[i + 1]].log() / (len(tokens) - 1)
        loss.backward()
        for w, square in zip(weights, squares, strict=True):
            slope = max(-1.0, min(1.0, w.grad))
            square.data = 0.99 * square.data + 0.01 * slope**2
            w.data -= rate * slope / (square.data**0.5 + 1e-8)
            w.grad = 0
        return loss.data

    return step


def gpt_step(steps, width=16, heads=4, places=16):
    """A GPT of one layer and 4,192 weights, with Adam and a falling rate."""
    shapes = {"token": (LETTERS, width), "place": (places, width), "head": (LETTERS, width)}
    shapes |= dict.fromkeys(("query", "key", "value", "mix"), (width, width))
    shapes |= {"up": (4 * width, width), "down": (width, 4 * width)}
    w = {name: matrix(*shape, 0.08) for name, shape in shapes.items()}
    weights = [p for table in w.values() for row in table for p in row]
    means, squares = ([Value(0.0) for _ in weights] for _ in range(2))
    size = width // heads

    def logits(token, place, keys, values):
        x = normalise(add(w["token"][token], w["place"][place]))
        scaled, heard = normalise(x), []
        query = linear(w["query"], scaled)
        keys.append(linear(w["key"], scaled))
        values.append(linear(w["value"], scaled))
        for start in range(0, width, size):
            own = range(start, start + size)
            shares = softmax([sum(query[j] * key[j] for j in own) / size**0.5 for key in keys])
            heard += [sum(s * v[j] for s, v in zip(shares, values, strict=True)) for j in own]
        x = add(x, linear(w["mix"], heard))
        x = add(x, linear(w["down"], [v.relu() for v in linear(w["up"], normalise(x))]))
        return linear(w["head"], x)

    def step(tokens, number):
        keys, values, losses = [], [], []
        for place in range(len(tokens) - 1):
            odds = softmax(logits(tokens[place], place, keys, values))
            losses.append(-odds[tokens[place + 1]].log())
        loss = sum(losses) / len(losses)
        loss.backward()
        rate = 0.01 * (1 - number / steps)
        for i, p in enumerate(weights):
            means[i].data = 0.85 * means[i].data + 0.15 * p.grad
            squares[i].data = 0.99 * squares[i].data + 0.01 * p.grad**2
            mean = means[i].data / (1 - 0.85 ** (number + 1))
            square = squares[i].data / (1 - 0.99 ** (number + 1))
            p.data -= rate * mean / (square**0.5 + 1e-8)
            p.grad = 0
        return loss.data

    return step
