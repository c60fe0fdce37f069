import copy
import gc
import math
import pickle
import subprocess
import sys
import weakref
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from micrograd import Value, exp


@pytest.mark.parametrize(
    "number",
    [3, True, 0.1, Fraction(1, 3), Decimal("0.5"), np.float32(0.1), np.int8(3), np.True_,
     np.array(2.0)],
)  # fmt: skip
def test_any_real_number_becomes_a_float(number):
    v = Value(number)
    made = v.data
    v.data = v.grad = number
    results = [made, v.data, v.grad, (number * Value(1)).data, (Value(0) + number).data]
    assert [(type(x), x) for x in results] == [(float, float(number))] * 5


def test_a_huge_integer_overflows_as_floats_do():
    assert Value(-(10**400)).data == -math.inf
    assert Value(1e308) < 10**400


@pytest.mark.parametrize(
    ("thing", "fix"),
    [
        ("2", r"float\(\)"),
        (None, "missing"),
        (1j, "real and imaginary"),
        (np.complex128(1), "real and imaginary"),
        ([1.0], "item by item"),
        (np.ones(1), "item by item"),
        (Value(1), r"\.data"),
    ],
)
def test_anything_else_is_refused_with_the_fix(thing, fix):
    v = Value(1.0)
    for attempt in (Value, lambda x: setattr(v, "data", x), lambda x: setattr(v, "grad", x)):
        with pytest.raises(TypeError, match=fix):
            attempt(thing)
    assert (v.data, v.grad) == (1, 0)


def test_a_label_in_the_place_of_the_children_is_refused():
    assert Value(2.0, label="x").label == "x"
    assert (Value(2.0) + 1).label == ""
    with pytest.raises(TypeError, match="label='x'"):
        Value(2.0, "x")


def test_data_and_grad_are_writable_on_inner_nodes():
    y = Value(2.0) * 3
    y.data, y.grad = 1, 2
    assert ((y + 1).data, y.grad) == (2, 2)


def test_a_second_backward_adds_to_leaves_only():
    x = Value(2.0)
    h = x * 5
    y = h * x
    y.backward()
    y.backward()
    assert (x.grad, h.grad, y.grad) == (40, 2, 1)


def test_two_losses_may_share_a_node():
    x = Value(2.0)
    h = x * 5
    (h * 2).backward()
    (h * 3).backward()
    assert (x.grad, h.grad) == (25, 3)


def test_a_node_behind_a_closed_gate_has_no_stale_gradient():
    h = Value(-2.0) * 5
    h.backward()
    h.relu().backward()
    assert h.grad == 0


def test_backward_on_a_leaf_adds_one():
    x = Value(2.0)
    x.backward()
    x.backward()
    assert x.grad == 2


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x: x * x, 4),
        (lambda x: x**3, 12),
        (lambda x: 1 / x, -0.25),
        (exp, math.exp(2)),
        (Value.relu, 1),
    ],
)
def test_the_gradient_is_that_of_the_forward_pass(f, slope):
    x = Value(2.0)
    y = f(x)
    x.data = y.data = -7
    y.backward()
    assert x.grad == slope


def test_detach_keeps_the_number_and_drops_the_gradient():
    x = Value(3.0)
    y = x * (x * x).detach()
    y.backward()
    assert (y.data, x.grad) == (27, 9)


def test_shared_nodes_are_visited_once():
    x = y = Value(1.0)
    for _ in range(200):  # 2**200 paths
        y = y + y
    y.backward()
    assert x.grad == 2.0**200


def test_the_same_program_gives_the_same_bits():
    program = """
import random
from micrograd import Value
random.seed(0)
nodes = [Value(0.3), Value(-0.7)]
for _ in range(500):
    nodes.append((random.choice(nodes) * random.choice(nodes) + random.choice(nodes)).tanh())
sum(nodes).backward()
print(nodes[0].grad.hex())
"""
    spacers = ["", "junk = [object() for _ in range(9999)][::7]", "junk = bytearray(10**6)"]
    runs = {subprocess.check_output([sys.executable, "-c", junk + program]) for junk in spacers}
    assert len(runs) == 1


def test_a_graph_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        h = (Value(2.0) * 3).tanh()
        (h / 2).backward()
        alive = weakref.ref(h)
        del h
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.long
def test_a_chain_a_million_nodes_deep():
    depth, limit = 1_000_000, sys.getrecursionlimit()
    x = y = Value(1.0)
    for _ in range(depth):
        y = y + x
    for duplicate in (copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))):
        root, leaf = duplicate((y, x))
        root.backward()
        assert (leaf.grad, x.grad) == (depth + 1, 0)
        del root, leaf
    y.backward()
    assert x.grad == depth + 1
    alive = weakref.ref(x)
    del x, y
    assert alive() is None
    assert sys.getrecursionlimit() == limit
