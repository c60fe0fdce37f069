"""Hand-written `_backward` closures, with the mistakes that students make in them."""

import math

import pytest

from micrograd import Value
from micrograd.testing import GradientError, check_gradients

RIGHT = {"slope": math.cos, "update": lambda old, slope, grad: old + slope * grad}
MISTAKES = {
    "= for +=": ({"update": lambda old, slope, grad: slope * grad}, r"with \+="),
    "no out.grad": ({"update": lambda old, slope, grad: old + slope}, "Multiply the slope by"),
    "wrong slope": ({"slope": lambda x: -math.cos(x)}, "do not match"),
    "slightly wrong slope": ({"slope": lambda x: 1.0001 * math.cos(x)}, "do not match"),
    "nan slope": ({"slope": lambda x: math.nan}, "do not match"),
}
USES = {
    "alone": lambda op, x: op(x),
    "inside": lambda op, x: (op(2 * x) * op(x) + x).tanh(),
}


def sine(slope, update):
    def op(x):
        out = Value(math.sin(x.data), (x,), "sine")

        def backward():
            x.grad = update(x.grad, slope(x.data), out.grad)

        out._backward = backward
        return out

    return op


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize(("mistake", "advice"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes_are_caught_and_explained(use, mistake, advice):
    check_gradients(lambda x: use(sine(**RIGHT), x), 0.4)
    with pytest.raises(GradientError, match=rf"_backward of sine\(.*{advice}"):
        check_gradients(lambda x: use(sine(**RIGHT | mistake), x), 0.4)


def test_only_the_wrong_closure_is_blamed():
    def unfinished(x):
        return Value(x.data**2, (x,), "unfinished")

    right = sine(**RIGHT)
    with pytest.raises(GradientError, match=r"unfinished\(.*\) has no _backward"):
        check_gradients(lambda x: right(unfinished(right(x))), 0.4)


def test_an_op_patched_onto_value(monkeypatch):
    monkeypatch.setattr(Value, "sine", sine(**RIGHT), raising=False)
    check_gradients(lambda x: (1e6 * x).sine(), 1.0)


def test_a_closure_has_no_second_derivative():
    with pytest.raises(TypeError, match=r"'sine'.*primitive"):
        check_gradients(sine(**RIGHT), 0.4, order=2)


def test_closures_leave_no_trace():
    w = Value(0.3)
    hidden = sine(**RIGHT)(w)
    w.grad, hidden.grad = 5.0, 7.0
    with pytest.raises(GradientError):
        check_gradients(lambda x: sine(**RIGHT | MISTAKES["= for +="][0])(x * hidden), 0.4)
    assert (w.data, w.grad, hidden.data, hidden.grad) == (0.3, 5.0, math.sin(0.3), 7.0)
