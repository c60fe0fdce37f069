import html
import math
import random
import re

import pytest

import nn
from micrograd import Value, sigmoid

ODD_LABELS = [
    "w_{1}", "a|b", "<x>", r"\theta", r"\N\G\l", "&amp;", "</script>", "权重", 'a"b', "end\\",
    "$a^2$ %#~", "{{data}}", "<!--", "]]>", "\x00\n\x1b\u202e", "\ud800", "x" * 20_000,
]  # fmt: skip


class Own:
    """A learner's engine, in the manner of the lecture: sets of inputs, and closures."""

    def __init__(self, data, inputs=(), op="", slopes=(), label=""):
        self.data, self.grad, self._prev, self._op, self.label = data, 0.0, set(inputs), op, label
        self.edges = list(zip(inputs, slopes, strict=True))

    def __add__(self, other):
        other = other if isinstance(other, Own) else Own(other)
        return Own(self.data + other.data, (self, other), "+", (1, 1))

    def __mul__(self, other):
        other = other if isinstance(other, Own) else Own(other)
        return Own(self.data * other.data, (self, other), "*", (other.data, self.data))

    def __pow__(self, n):
        return Own(self.data**n, (self,), f"**{n}", (n * self.data ** (n - 1),))

    def __sub__(self, other):
        return self + other * -1

    __radd__, __rmul__ = __add__, __mul__

    def tanh(self):
        y = (math.exp(2 * self.data) - 1) / (math.exp(2 * self.data) + 1)
        return Own(y, (self,), "tanh", (1 - y * y,))

    def backward(self):
        order = {}

        def visit(node):
            if node not in order:
                for v in node._prev:
                    visit(v)
                order[node] = None

        visit(self)
        self.grad = 1.0
        for node in reversed(order):
            for v, slope in node.edges:
                v.grad += slope * node.grad


@pytest.fixture
def own():
    return Own


@pytest.fixture
def odd_labels():
    """A sum of Values with awkward labels, and for each Value the text that should be shown."""
    spelled = {"\x00\n\x1b\u202e": r"\x00\n\x1b\u202e", "\ud800": r"\ud800"}
    spelled["x" * 20_000] = "x" * 39 + "…"
    shown = {Value(1.0, label=label): spelled.get(label, label) for label in ODD_LABELS}
    return sum(shown), shown


@pytest.fixture
def boxes():
    """A function from a picture to the lines of text in each of its boxes."""

    def read(picture):
        nodes = re.findall(r"^\tb\d+ \[label=.*", picture.source, re.MULTILINE)
        lines = [re.findall(r">([^<>]+)</(?:b|font)>", node) for node in nodes]
        return [[html.unescape(line) for line in box] for box in lines]

    return read


@pytest.fixture
def network():
    """A 2-2-2 sigmoid network, and its squared error on one case."""
    model = nn.MLP(2, [2, 2], activation=sigmoid, output=sigmoid, seed=1)
    return model, nn.squared_error(model([1, 2]), [Value(1.0, label="d1"), Value(0.0, label="d2")])


@pytest.fixture(scope="session")
def moons():
    """The loss of Karpathy's two-moons demo: 100 cases, hinge loss and a penalty on the weights."""
    rng, model, losses = random.Random(0), nn.MLP(2, [16, 16, 1], seed=1), []
    for side in [1, -1] * 50:
        angle = rng.uniform(0, math.pi)
        x = [side * (math.cos(angle) - 0.5), side * (math.sin(angle) - 0.25)]
        losses.append((1 + -side * model([Value(v) for v in x])).relu())
    return model, sum(losses) * 0.01 + 1e-4 * sum(p * p for p in model.parameters())


@pytest.fixture(scope="session")
def chain():
    """The two ends of a chain of 100,000 nodes."""
    start = end = Value(0.5, label="start")
    for _ in range(99_999):
        end = end.sin()
    return start, end
