import copy
import io
import pickle

import pytest

import nn
from micrograd import Value, dot, grad
from micrograd.core import copying, graph, notes


class Tagged(Value):
    def __init__(self, data, tag):
        super().__init__(data)
        self.tag = tag


@pytest.fixture(params=["deepcopy", 0, 2, pickle.HIGHEST_PROTOCOL])
def duplicate(request):
    if request.param == "deepcopy":
        return copy.deepcopy
    return lambda thing: pickle.loads(pickle.dumps(thing, request.param))


def chain(x, depth):
    nodes = [x]
    for i in range(depth):
        y = nodes[-1]
        nodes.append([y * 1, y - 0, y.relu(), dot([y], [1.0])][i % 4])
    return nodes


def test_a_copied_loss_reaches_the_copied_weights(duplicate):
    model = nn.MLP(2, [3, 1], activation=Value.tanh, seed=0)
    loss = model([0.5, -1.0]) ** 2
    twin, twin_loss = duplicate((model, loss))
    twin_loss.backward()
    assert not any(p.grad for p in model.parameters())
    loss.backward()
    assert all(p.grad for p in model.parameters())
    assert list(map(repr, twin.parameters())) == list(map(repr, model.parameters()))
    assert [call.module.kind for call in notes.returned(graph.inputs(twin_loss)[0])] == [
        "MLP",
        "Layer",
        "Neuron",
    ]


def test_a_deep_graph_of_every_kind_of_node(duplicate):
    nodes = chain(Value(2.0), 5000)
    root, middle, leaf = duplicate((nodes[-1], nodes[2500], nodes[0]))
    (root * middle).backward()
    assert (middle.grad, leaf.grad) == (4, 4)


@pytest.mark.parametrize("step", [1, -1])
def test_work_is_linear_when_every_node_is_listed(duplicate, monkeypatch, step):
    nodes, walked, walk = chain(Value(2.0), 2000), [], graph.walk
    monkeypatch.setattr(
        copying.graph, "walk", lambda *a, **k: walked.extend(found := walk(*a, **k)) or found
    )
    assert len(duplicate(nodes[::step])) == len(nodes)
    assert len(nodes) <= len(walked) <= 4 * len(nodes)


def test_two_picklers_may_be_open_at_once():
    nodes, files = chain(Value(2.0), 3000), [io.BytesIO(), io.BytesIO()]
    picklers = [pickle.Pickler(file) for file in files]
    for pickler in picklers:
        pickler.dump((nodes[-1], nodes[0]))
    for file in files:
        root, leaf = pickle.loads(file.getvalue())
        root.backward()
        assert leaf.grad == 1


def test_a_copy_keeps_classes_attributes_and_the_numbers_of_the_forward_pass(duplicate):
    x = Tagged(2.0, tag=["input"])
    y = x * x
    x.data, x.grad, x.user, y.label = 7, 1, y, "y"
    root, leaf = duplicate((y, x))
    root.backward()
    assert (type(leaf), leaf.data, leaf.grad, leaf.tag, root.label) == (
        Tagged,
        7,
        5,
        ["input"],
        "y",
    )
    assert leaf.user is root and leaf.tag is not x.tag


def test_a_copy_of_a_copy_joins_new_graphs(duplicate):
    x = Value(3.0)
    leaf, root = duplicate((x, x * x))
    leaf, root = duplicate((leaf, root * leaf))
    (root * x).backward()
    assert (leaf.grad, x.grad) == (81, 27)


def test_a_shallow_copy_shares_its_inputs():
    x = Value(3.0)
    copy.copy(x * x).backward()
    copy.copy(x).backward()
    assert x.grad == 6


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_inside_grad_a_copy_is_the_same_number(duplicate):
    def f(x):
        return duplicate(x) * duplicate(x * x)

    assert [repr(g(2.0)) for g in (grad(f), grad(grad(f)))] == ["12.0", "12.0"]


def test_inside_grad_a_copied_model_still_has_weights():
    model = nn.Neuron(2, seed=0)
    assert grad(lambda x: x * len(copy.deepcopy(model).parameters()))(1.0) == 3
