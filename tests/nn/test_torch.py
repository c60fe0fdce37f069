"""A model exported to PyTorch gives the outputs and gradients of the eager engine."""

import copy
import itertools
import math
import os
import pickle
import random
import subprocess
import sys
from math import inf, nan
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import micrograd as mg
import nn
from micrograd import Value, dot, maximum, primitive, take, where
from micrograd.core import lists
from micrograd.core.op import TABLE
from micrograd.derivatives import trees

if os.environ.get("MICROGRAD_FULL_TESTS") != "1":
    pytest.importorskip("torch", reason="to_torch needs torch")
import torch


class Custom(nn.Module):
    """`f(weights, x)`, with `count` random weights."""

    def __init__(self, f, count=0):
        self.f, self.w = f, [Value(w) for w in rows(1, count, seed=1)[0]]

    def __call__(self, x):
        return self.f(self.w, x)


def rows(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).tolist()


def tensor(data):
    return torch.tensor(data, dtype=torch.float64)


def weight_gradients(exported, model):
    """The export's gradients in the order of model.parameters(), or 0 where it has no parameter."""
    carrier, receiver = copy.deepcopy(exported), copy.deepcopy(model)
    carrier.first_weights = dict.fromkeys(carrier.first_weights, 0.0)
    for p, original in zip(carrier.parameters(), exported.parameters(), strict=True):
        p.data = original.grad
    carrier.copy_to(receiver)
    return [p.data for p in receiver.parameters()]


def assert_agree(model, X):
    """Compare outputs, and the gradients of a random mix of them for every weight and input."""
    exported, x = nn.to_torch(model, X[0]), tensor(X).requires_grad_()
    y = exported(x).reshape(len(X), -1)
    mix = rows(*y.shape, seed=2)
    if y.requires_grad:
        y.backward(tensor(mix))
    model.zero_grad()
    outputs, slopes = [], []
    for case, shares in zip(X, mix, strict=True):
        numbers, form = trees.flatten(case, "case")
        inputs = [Value(number) for number in numbers]
        results = trees.flatten(model(trees.unflatten(form, inputs)), "output")[0]
        (Value(0.0) + dot(shares, results)).backward()
        outputs.append(mg.plain(results))
        slopes.append([v.grad for v in inputs])
    x_grad = torch.zeros_like(x) if x.grad is None else x.grad
    for got, expected in [
        (y.detach(), outputs),
        (x_grad.reshape(len(X), -1), slopes),
        (weight_gradients(exported, model), [p.grad for p in model.parameters()]),
    ]:
        np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-12)
    return exported


def attention(w, x):
    """One causal head over four tokens of width 3, then a layer norm."""
    tokens = [x[i : i + 3] for i in range(0, 12, 3)]
    q, k, v = (
        [[dot(w[m + i : m + i + 3], t) for i in (0, 3, 6)] for t in tokens] for m in (0, 9, 18)
    )
    outputs = []
    for i, token in enumerate(tokens):
        shares = nn.softmax([dot(q[i], key) for key in k[: i + 1]])
        mixed = [token[c] + dot(shares, [row[c] for row in v[: i + 1]]) for c in range(3)]
        outputs.append([m * (dot(mixed, mixed) + 1e-5) ** -0.5 for m in mixed])
    return outputs


def recurrent(w, x):
    state = [0.0] * 4
    for item in x:
        state = [mg.tanh(dot(w[4 * i : 4 * i + 4], state, w[16 + i] * item)) for i in range(4)]
    return state


def tied(w, x):
    code = [dot(w[i : i + 6], x[:6]).relu() for i in range(0, 24, 6)]
    return [dot(w[i::6], code) for i in range(6)]


def spelled_out(w, x):
    return [sum((a * b for a, b in zip(w[i::5], x, strict=False)), w[60 + i]) for i in range(5)]


def convolution(w, x):
    found = [[dot(w[f : f + 3], x[i : i + 3], w[12]) for f in (0, 3, 6, 9)] for i in range(10)]
    return [maximum(a, b) for i in range(0, 10, 2) for a, b in zip(*found[i : i + 2], strict=True)]


def inner_derivative(w, x):
    return mg.grad(lambda t: mg.total([(v * t - 0.1).relu().tanh() * v for v in w]))(x[0])


def leaky(z):
    return where(z > 0, z, 0.1 * z)


cube = primitive(lambda x: x**3, lambda x, out: (3 * x * x,), name="cube")

MODELS = {
    "default": lambda: nn.MLP(12, [8, 8, 1], seed=0),
    "narrow": lambda: nn.MLP(12, [2, 1, 3], activation=mg.sigmoid, output=mg.sigmoid, seed=0),
    "skips": lambda: nn.MLP(12, [5, 4, 2], activation=mg.tanh, skip=True, seed=0),
    "softmax": lambda: nn.Sequential(nn.MLP(12, [6, 4], seed=0), nn.softmax),
    "leaky": lambda: nn.MLP(12, [6, 5, 2], activation=leaky, seed=0),
    "softplus": lambda: nn.MLP(12, [6, 5, 2], activation=mg.softplus, seed=0),
    "primitive": lambda: nn.Sequential(nn.Layer(12, 5, seed=0), cube, nn.MLP(5, [4, 1], seed=0)),
    "attention": lambda: Custom(attention, 27),
    "recurrent": lambda: Custom(recurrent, 20),
    "tied": lambda: Custom(tied, 24),
    "spelled out": lambda: Custom(spelled_out, 65),
    "convolution": lambda: Custom(convolution, 13),
    "inner derivative": lambda: Custom(inner_derivative, 5),
    "logsumexp": lambda: Custom(lambda w, x: mg.logsumexp([1e6 + w[0], *[1e6 + v for v in x]]), 1),
    "leaves as outputs": lambda: Custom(lambda w, x: [w[1], x[3], 2.0, w[1], w[0] * w[2]], 4),
    "growing sums": lambda: Custom(lambda w, x: [dot(w[:i], x[:i], w[3]) for i in range(4)], 4),
    "no input used": lambda: Custom(lambda w, x: [w[0].exp(), dot(w, w)], 3),
}  # fmt: skip
each_model = pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)


@each_model
@pytest.mark.long
def test_outputs_and_gradients_are_ours(build):
    assert_agree(build(), rows(5, 12))


@each_model
@pytest.mark.long
def test_it_moves_to_another_device_and_type(build):
    exported, x = nn.to_torch(build(), [0.0] * 12), tensor(rows(3, 12))
    expected = exported(x)
    assert expected.dtype == torch.float64
    torch.testing.assert_close(exported.float()(x.float()), expected.float())

    y = exported.to("meta")(x.float().to("meta"))
    y.sum().backward()
    assert (y.device.type, y.dtype, y.shape) == ("meta", torch.float32, expected.shape)
    assert all(p.grad.is_meta for p in exported.parameters())
    # The meta device forgives an index left on the CPU, so look for strays as well.
    assert not any(torch.is_tensor(v) for m in exported.modules() for v in vars(m).values())


@each_model
def test_type_converts_the_numbers_and_leaves_the_indices(build):
    exported, x = nn.to_torch(build(), [0.0] * 12), tensor(rows(3, 12))
    twin = copy.deepcopy(exported).float()
    torch.nn.Sequential(exported).type(torch.float32)
    for module in (exported, twin):
        module(x).sum().backward()
    assert exported(x).dtype == torch.float32 and torch.equal(exported(x), twin(x))
    for p, q in zip(exported.parameters(), twin.parameters(), strict=True):
        assert torch.equal(p.grad, q.grad)


def assert_transforms_agree(model, X):
    """torch.func and vmap, alone and nested either way, against ordinary backward passes."""
    exported, x = nn.to_torch(model, X[0]), tensor(X)
    weights = dict(exported.named_parameters())

    def loss(weights, x):
        return torch.func.functional_call(exported, weights, x).sin().sum()

    def ordinary(x):
        leaves = list(weights.values())
        return dict(zip(weights, torch.autograd.grad(loss(weights, x), leaves), strict=True))

    def check(got, expected):
        torch.testing.assert_close(got, expected, rtol=1e-12, atol=1e-12, equal_nan=True)

    check(torch.vmap(exported)(x[:, None])[:, 0], exported(x))
    check(torch.func.grad(loss)(weights, x), ordinary(x))
    mapped = torch.vmap(loss, (None, 0))
    check(torch.func.grad(lambda w: mapped(w, x[:, None]).sum())(weights), ordinary(x))
    per_case = torch.vmap(torch.func.grad(loss), (None, 0))(weights, x[:, None])
    for i, case in enumerate(x):
        check({name: grads[i] for name, grads in per_case.items()}, ordinary(case[None]))
    check(torch.func.jacrev(exported)(x), torch.autograd.functional.jacobian(exported, x))


@each_model
@pytest.mark.long
def test_torch_func_and_vmap(build):
    assert_transforms_agree(build(), rows(3, 12))


@each_model
@pytest.mark.long
def test_it_survives_pickle_and_deepcopy(build):
    exported, x = nn.to_torch(build(), [0.0] * 12), tensor(rows(3, 12))
    exported(x).sum().backward()
    for twin in (pickle.loads(pickle.dumps(exported)), copy.deepcopy(exported)):
        twin.zero_grad()
        twin(x).sum().backward()
        assert torch.equal(twin(x), exported(x))
        for p, q in zip(twin.parameters(), exported.parameters(), strict=True):
            assert p is not q and torch.equal(p.grad, q.grad)


FIXED_ARITY = [op for name, op in TABLE.items() if op.arity in (1, 2) and name != "position"]


@pytest.mark.parametrize("op", FIXED_ARITY, ids=repr)
@pytest.mark.long
def test_every_op_at_its_kinks_poles_and_beyond_its_domain(op):
    points = itertools.product([0.0, 1.0, -1.0, 0.3, -2.5, 2.0, 25.0, -40.0], repeat=op.arity)
    assert_agree(Custom(lambda w, x: op(*x)), [list(point) for point in points])


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, 1.5, -0.5, -2])
def test_constant_powers(exponent):
    assert_agree(Custom(lambda w, x: x**exponent), [0.0, 2.0, -3.0, 1e-9])


def test_ops_with_any_number_of_inputs():
    def f(w, x):
        return [mg.total(x), mg.logsumexp(x), lists.peak(*x), where((x[0] > 0) | (x[1] > 0), *w)]

    assert_agree(Custom(f, 2), [*rows(6, 3), [1.0, 1.0, 1.0]])


def test_embeddings_and_take():
    model = nn.Sequential(nn.Embedding(5, 3, seed=0), nn.MLP(6, [4, 2], seed=0))
    exported = assert_agree(model, [[0, 4], [2, 2], [4, 1]])
    assert torch.equal(exported(torch.tensor([[0, 4]])), exported(tensor([[0, 4]])))
    mixed = Custom(lambda w, x: take([w[0], x[1], w[1] * x[1]], x[0]), 2)
    assert_agree(mixed, [[0, 2], [1, 3], [2, 4]])


@pytest.mark.parametrize("index", [-1, 5, 1.5, nan])
def test_a_bad_index_is_an_error_even_if_unused(index):
    for model in (nn.Embedding(5, 2), Custom(lambda w, x: [take(w, x), x][1], 5)):
        with pytest.raises(IndexError, match=f"index {index} is not a whole number from 0 to 4"):
            nn.to_torch(model, 0)(tensor([1, index]))


def test_a_primitive_keeps_the_users_partials():
    through = primitive(lambda x: where(x > 0, 1.0, -1.0), lambda x, out: (1.0,), name="dot")
    scaled = primitive(lambda x, k: x * k, lambda x, k, out: (-7 * out, None), name="dot")
    assert_agree(Custom(lambda w, x: scaled(through(dot(w, x)), x[0].exp()), 3), rows(6, 3))


def test_detach_stops_gradients():
    model = Custom(lambda w, x: (w[0] * x).detach() * x + w[1] * w[1].detach(), 2)
    exported = assert_agree(model, [0.5, -2.0])
    assert [p.numel() for p in exported.parameters()] == [1]


def layer(w, x):
    return mg.total([dot(w[i : i + 2], x, w[8]).tanh() for i in range(0, 8, 2)])


GATED = {
    "where": lambda w, x: where(x[0] > 0, (w[0] * x[0].log()).exp(), w[1] * x[1]),
    "take": lambda w, x: take([w[1], w[0] * x[0].sqrt()], x[0] > 0),
    "relu": lambda w, x: (w[0] * x[0].relu().sqrt() - 5).relu().sqrt() + x[0],
    "maximum": lambda w, x: maximum(w[0] * w[0] * abs(x[0]).log(), -1.0),
    "a layer of nans": lambda w, x: where(x[0] > 0, layer(w, [x[0].log(), x[1]]), 0.0),
    "only one sibling is detached": lambda w, x: abs(x[0]).sqrt().detach() + abs(x[1]).sqrt(),
    "an open gate keeps 0 * inf": lambda w, x: where(x[1] > 0, abs(x[0]).sqrt() ** 2, 0.0),
    "a score of -inf": lambda w, x: where(x[1] > 0, dot(w[:3], [*x, 1.0], -inf).exp(), w[3]),
}


@pytest.mark.parametrize("f", GATED.values(), ids=GATED)
def test_closed_gates_pass_nothing_back(f):
    assert_agree(Custom(f, 9), [[0.0, 1.0], [0.0, -1.0], [-2.0, 0.5], [3.0, 0.5], [0.5, -1.0]])


def test_torch_func_and_vmap_with_closed_gates_and_indices():
    for name in ("where", "take", "a layer of nans", "a score of -inf"):
        assert_transforms_agree(Custom(GATED[name], 9), [[0.0, 1.0], [-2.0, 0.5], [0.5, -1.0]])
    assert_transforms_agree(nn.Embedding(5, 3, seed=0), [[0, 4], [2, 2]])


def test_missing_inputs_behind_where():
    model = Custom(lambda w, x: where(x[0] == x[0], layer(w, x), w[0]), 9)
    exported, x = nn.to_torch(model, [0.0, 0.0]), tensor([[nan, 1.0], [2.0, 1.0]])
    exported(x).sum().backward()
    (model.w[0] + layer(model.w, [2.0, 1.0])).backward()
    expected = [w.grad for w in model.w]
    assert weight_gradients(exported, model) == pytest.approx(expected, abs=1e-12)


BOUNDED = [
    lambda a, b, c: a + b + c,
    lambda a, b, c: a * b,
    lambda a, b, c: dot([a, b], [b, c], a).tanh(),
    lambda a, b, c: a.relu(),
    lambda a, b, c: a.detach(),
    lambda a, b, c: maximum(a, b),
    lambda a, b, c: mg.hypot(a, b),
    lambda a, b, c: mg.logsumexp([a, b, c]),
    lambda a, b, c: where(a > 0.1, a.log().sin(), c),
    lambda a, b, c: take([b, c], where(a > 0.1, 1.0, 0.0)),
]


@given(st.lists(st.tuples(st.sampled_from(BOUNDED), *[st.integers(0, 30)] * 3), max_size=12))
@pytest.mark.long
def test_random_graphs(program):
    def f(w, x):
        known = [*w, *x]
        for step, *places in program:
            known.append(step(*[known[-1 - i % len(known)] for i in places]))
        return known[-3:]

    assert_agree(Custom(f, 3), rows(4, 3))


@pytest.mark.parametrize("name", ["default", "narrow", "spelled out"])
def test_layers_are_whole_matrices_read_without_gathers(name):
    model = MODELS[name]()
    exported = nn.to_torch(model, [0.0] * 12)
    assert [b.dtype for b in exported.buffers() if not b.is_floating_point()] == []
    assert sum(p.numel() for p in exported.parameters()) == len(model.parameters())
    assert any(p.ndim == 2 and p.shape[1] == 12 for p in exported.parameters())


def test_training_there_and_copying_back_equals_fit():
    X, Y = rows(8, 3), rows(8, 2, seed=3)
    model, twin = (nn.MLP(3, [5, 2], activation=mg.tanh, seed=0) for _ in range(2))
    exported, before = nn.to_torch(model, X[0]), model.state_dict()
    optimizer = torch.optim.SGD(exported.parameters(), lr=0.1)
    for _ in range(10):
        optimizer.zero_grad()
        (0.5 * (exported(tensor(X)) - tensor(Y)).square().sum(1).mean()).backward()
        optimizer.step()
    assert model.state_dict() == before
    exported.copy_to(model)
    nn.fit(twin, X, Y, loss=nn.squared_error, optimizer=nn.SGD(twin.parameters(), 0.1), epochs=10)
    assert model.state_dict() == pytest.approx(twin.state_dict(), abs=1e-12)
    with pytest.raises(ValueError, match="another shape"):
        exported.copy_to(nn.MLP(3, [6, 2]))


def test_only_what_the_model_calls_a_parameter_is_trained():
    class Frozen(Custom):
        def parameters(self):
            return self.w[:2]

    exported = assert_agree(Frozen(dot, 4), rows(3, 4))
    assert sum(p.numel() for p in exported.parameters()) == 2


def test_shapes_of_cases_and_outputs():
    def run(f, example, x):
        return nn.to_torch(Custom(lambda w, x: f(x)), example)(x)

    x = tensor(rows(5, 2, 3))
    assert torch.equal(run(lambda x: x.T, np.zeros((2, 3)), x), x.mT)
    assert torch.equal(run(lambda x: x[1][2], x[0], x), x[:, 1, 2])
    assert run(lambda x: x, x[0], x[:0]).shape == (0, 2, 3)
    first, named = run(lambda x: (x[0], {"last": x[1][2]}), x[0], x)
    assert torch.equal(first, x[:, 0]) and torch.equal(named["last"], x[:, 1, 2])
    ragged = run(lambda x: x["b"], {"a": 0.0, "b": [0.0, 0.0]}, x[:, 0])
    assert torch.equal(ragged, x[:, 0, 1:])


def test_bad_arguments():
    exported = nn.to_torch(nn.MLP(3, [2]), [0.0] * 3)
    with pytest.raises(ValueError, match=r"shape \(cases, 3\), but got \(3,\)"):
        exported(torch.zeros(3))
    with pytest.raises(TypeError, match="takes a tensor, not list"):
        exported([[0.0] * 3])
    with pytest.raises(TypeError, match="takes a Module"):
        nn.to_torch(mg.tanh, 0.0)
    with pytest.raises(ValueError, match="takes 3 input"):
        nn.to_torch(nn.MLP(3, [2]), [0.0] * 2)


def test_what_one_trace_cannot_stand_for_is_refused():
    stale = Value(2.0) * 3
    gamma = primitive(lambda x: math.gamma(float(x) + 1), lambda x, out: (out,), name="gamma")
    for f, message in [
        (lambda w, x: next(y for y in (x, -x) if y >= 0), "branches here"),
        (lambda w, x: x * random.random(), "random numbers"),
        (lambda w, x: x * stale, "computed before the call"),
        (lambda w, x: gamma(x), "'gamma' serves for first derivatives"),
    ]:
        with pytest.raises(TypeError, match=message):
            nn.to_torch(Custom(f), 1.0)


def test_a_second_derivative_is_refused_where_it_would_be_wrong():
    x = tensor([2.0]).requires_grad_()
    exported = nn.to_torch(nn.Sequential(cube), 0.0)
    (slope,) = torch.autograd.grad(exported(x), x, create_graph=True)
    assert slope.item() == 12
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(slope + x, x)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.func.jacrev(torch.func.jacrev(exported))(x)


def test_imports():
    code = """if True:
        import sys, nn
        assert "torch" not in sys.modules
        sys.modules["torch"] = sys.modules["llvmlite"] = None
        try:
            nn.to_torch(nn.MLP(2, [1]), [0, 0])
        except ImportError as error:
            print(error)
        del sys.modules["torch"]
        nn.to_torch(nn.MLP(2, [1]), [0, 0])
    """
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert (run.returncode, run.stdout) == (0, "to_torch needs torch: run pip install torch\n"), run


def test_dropout_acts_in_training_mode_only():
    exported = nn.to_torch(nn.Sequential(nn.Dropout(0.75), mg.tanh), [0.0, 0.0])
    x = torch.full((2000, 2), 0.25, dtype=torch.float64)
    assert exported(x).unique().tolist() == pytest.approx([0, math.tanh(1)])
    assert 0.7 < (exported(x) == 0).double().mean() < 0.8
    assert torch.allclose(exported.eval()(x), x.tanh())


def test_fit_and_predict_take_the_numbers_of_a_tensor_that_requires_grad():
    def run(X, Y):
        optimizer = nn.SGD((model := nn.Neuron(2, False, seed=0)).parameters(), 0.1)
        nn.fit(model, X, Y, loss=nn.squared_error, optimizer=optimizer, epochs=2)
        return nn.predict(model, X)

    X = torch.tensor([[1.0, 2.0], [0.5, -1.0]], requires_grad=True)
    assert run(X, X[:, 0]) == run(list(X), list(X[:, 0])) == run(X.tolist(), [1.0, 0.5])
