"""What programs written for Karpathy's micrograd rely on."""

import copy
import math
import pickle
import random

import numpy as np
import pytest
from sklearn.datasets import make_moons

from micrograd import grad, hessian, jacobian
from micrograd.engine import Value
from micrograd.nn import MLP, Layer, Module, Neuron


def handwritten_sin(x):
    out = Value(math.sin(x.data), (x,), "sin")

    def _backward():
        x.grad += math.cos(x.data) * out.grad

    out._backward = _backward
    return out


def test_the_two_moons_demo():
    np.random.seed(1337)
    random.seed(1337)
    X, y = make_moons(n_samples=100, noise=0.1)
    model, losses = MLP(2, [16, 16, 1]), []
    for k in range(3):
        scores = [model(list(map(Value, row))) for row in X]
        hinges = [(1 + -sign * score).relu() for sign, score in zip(y * 2 - 1, scores, strict=True)]
        loss = sum(hinges) * (1.0 / 100) + 1e-4 * sum(p * p for p in model.parameters())
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= (1.0 - 0.9 * k / 100) * p.grad
        losses.append(loss.data)
    assert losses[0] == 0.8958441028683222
    assert losses[1:] == pytest.approx(
        [1.723590533697202, 0.7429006313851131], rel=1e-12
    )  # as micrograd 0.1.0 prints


def test_weights_come_from_the_global_generator_in_order():
    random.seed(5)
    draws = [random.uniform(-1, 1) for _ in range(7)]
    random.seed(5)
    weights = [p.data for p in MLP(2, [2, 1]).parameters()]
    assert weights == [*draws[0:2], 0, *draws[2:4], 0, *draws[4:6], 0]
    assert random.uniform(-1, 1) == draws[6]


def test_the_parts_of_a_model_and_how_it_prints():
    model = MLP(3, [2, 1])
    hidden, last = model.layers[0].neurons[0], model.layers[1].neurons[0]
    assert (hidden.nonlin, last.nonlin, hidden.parameters()) == (True, False, [*hidden.w, hidden.b])
    assert (type(model([1, 2, 3])), len(Layer(3, 2, nonlin=False)([1, 2, 3]))) == (Value, 2)
    assert (
        repr(model)
        == "MLP of [Layer of [ReLUNeuron(3), ReLUNeuron(3)], Layer of [LinearNeuron(2)]]"
    )
    assert repr(Value(2.5)) == "Value(data=2.5, grad=0.0)"


def test_a_module_may_skip_the_constructor_and_list_its_own_weights():
    class Scaled(Module):
        def __init__(self):
            self.neuron, self.scale = Neuron(1, False), Value(2.0)

        def __call__(self, x):
            return self.neuron(x) * self.scale

        def parameters(self):
            return self.neuron.parameters()

    model = Scaled()
    model([3.0]).backward()
    assert [p.grad for p in model.parameters()] == [6, 2]
    model.zero_grad()
    assert [p.grad for p in model.parameters()] == [0, 0]


def test_prev_and_op():
    x = Value(2.0)
    assert [v._op for v in (x, x + 1, x * x, x.relu())] == ["", "+", "*", "ReLU"]
    assert (x._prev, (x * x)._prev, repr(x.relu()._prev)) == (set(), {x}, repr({x}))
    assert sorted(v.data for v in (x + 1)._prev) == [1, 2]


def test_backward_by_hand_one_node_at_a_time():
    a, b = Value(2.0), Value(-3.0)
    product = a * b
    out = product.tanh()
    out.grad = 2.0
    out._backward()
    assert (product.grad, a.grad) == (pytest.approx(2 / math.cosh(6) ** 2), 0)
    product._backward()
    a._backward()
    assert (a.grad, b.grad) == (-3 * product.grad, 2 * product.grad)


def test_a_patched_method_with_its_own_closure(monkeypatch):
    monkeypatch.setattr(Value, "sin", handwritten_sin)
    x = Value(0.5)
    y = (x * 2).sin() * 3
    y.backward()
    y.backward()
    assert x.grad == 12 * math.cos(1)


def test_a_closure_serves_for_first_derivatives_and_leaves_no_trace():
    seen = []
    assert grad(lambda x: seen.append(x) or handwritten_sin(x) * 2)(1.0) == 2 * math.cos(1)
    assert jacobian(lambda x: [handwritten_sin(x), x])(1.0) == [math.cos(1), 1]
    assert seen[0].grad == 0


@pytest.mark.parametrize(
    "attempt",
    [
        lambda f: copy.copy(f(Value(1.0))),
        lambda f: copy.deepcopy(f(Value(1.0)) * 2),
        lambda f: pickle.dumps(f(Value(1.0)) * 2),
        lambda f: grad(grad(f))(1.0),
        lambda f: grad(f)(Value(1.0)),
        lambda f: hessian(f)(1.0),
        lambda f: grad(lambda x: Value(1.0, (x,), "sin"))(1.0),
    ],
)
def test_what_cannot_honour_a_closure_says_so(attempt):
    with pytest.raises(TypeError, match=r"'sin'.*micrograd\.primitive"):
        attempt(handwritten_sin)


@pytest.mark.parametrize("closure_first", [True, False])
@pytest.mark.parametrize(
    "join", [lambda out, x: setattr(out, "_prev", {x}), lambda out, x: out._prev.add(x)]
)
def test_a_node_may_be_put_together_in_any_order(join, closure_first):
    x, out = Value(3.0), Value(12.0)
    h = x * 2
    steps = [
        lambda: join(out, h),
        lambda: setattr(out, "_backward", lambda: setattr(h, "grad", h.grad + 2 * out.grad)),
    ]
    for step in steps[::-1] if closure_first else steps:
        step()
    (out * 5).backward()
    assert x.grad == 20


def test_a_built_in_node_may_be_rewired():
    x = Value(3.0)
    hooked, relisted, cut = x * 2, x * 10, x * 100
    push, seen = hooked._backward, []
    hooked._backward = lambda: (seen.append(hooked.grad), push())
    relisted._prev = list(relisted._prev)
    cut._prev = set()
    (hooked + relisted + cut).backward()
    assert (x.grad, seen, cut._prev) == (12, [1], set())


def test_children_without_their_comma_are_refused():
    with pytest.raises(TypeError, match="comma"):
        Value(1.0, (Value(2.0)), "exp")


def test_subclasses_and_attributes():
    class Own(Value):
        def __init__(self, data, name):
            self.data, self.grad, self.name = data, 0, name
            self._prev, self._op, self._backward = set(), "", lambda: None

    x = Own(3.0, "x")
    results = [x + 1, 2 * x, x - x, -x, x / 2, x**2, x.relu()]
    results[0].note = "mine"
    sum(results).backward()
    assert {type(y) for y in results} == {Value}
    assert (x.grad, x.name, results[0].note) == (9.5, "x", "mine")


def test_a_backward_that_was_called_and_not_stored_is_named():
    out = Value(2.0, (Value(1.0),), "twice")
    out._backward = None  # what `_backward()` gives
    with pytest.raises(TypeError, match=r"no \(\) after it"):
        out.backward()
