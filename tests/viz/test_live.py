"""The page's own arithmetic, against Python's."""

import itertools
import math
import random

import pytest

import nn
from micrograd import Value, draw, primitive, tanh
from micrograd.core import special
from micrograd.core.op import TABLE
from micrograd.viz.outputs import Outputs
from micrograd.viz.recipes import recipe
from micrograd.viz.snapshot import Snapshot
from micrograd.viz.table import Table

EDGES = [0.0, 1.0, -1.0, 0.3, -2.5, 2.0, 40.0, -800.0, 1e-200, math.inf, -math.inf, math.nan]


def evaluable(page):
    """Each op of the table that the page can evaluate, with a number of inputs that suits it."""
    formulas = page.evaluate("Object.keys(FORWARD)")
    assert set(formulas) <= set(TABLE)
    ops = [(op, op.arity or 3) for op in TABLE.values() if op.name != "take"]
    return [
        (op, n)
        for op, n in ops
        if not Table(Snapshot(Outputs(op(*map(Value, [1] * n)))), formulas).why_still
    ]


def assert_follows(visit, build, points):
    """A page made at the first point must have Python's numbers when moved to each of them."""
    page = None
    for point in points:
        leaves = [Value(x) for x in point]
        outputs = build(leaves)
        page = page or visit(outputs)
        snapshot = Snapshot(Outputs(outputs))
        changes = [[snapshot.of[v].index, v.data] for v in leaves if v in snapshot.of]
        values, grads = page.evaluate("c => (setLeaves(c), [graph.value, graph.grad])", changes)
        for node, value, grad in zip(snapshot.nodes, values, grads, strict=True):
            where = (node.title, point if len(point) < 9 else [v.value for v in node.inputs])
            same = pytest.approx([node.value, node.grad or 0], rel=1e-9, abs=1e-300, nan_ok=True)
            assert [value, grad or 0] == same and (grad is None) == (node.grad is None), where


@pytest.mark.long
def test_random_graphs_follow_their_leaves(visit):
    ops = evaluable(visit(Value(1.0)))
    assert {"tanh", "relu", "power", "logsumexp", "atan2", "where"} <= {op.name for op, _ in ops}

    def build(leaves):
        rng, outputs = random.Random(0), []
        for i in range(0, len(leaves), 3):
            pool = leaves[i : i + 3]
            for op, arity in rng.choices(ops, k=8):
                # Fresh leaves keep the results generic: sin(asin(x)) - x would be all rounding.
                first, *others = rng.choice(pool), *rng.sample([*leaves[i : i + 3], 1.5], arity - 1)
                pool.append(op(first * rng.uniform(0.5, 1.5), *others))
            outputs += pool[-2:]
        return outputs

    rng = random.Random(1)
    assert_follows(visit, build, [[rng.uniform(-2, 2) for _ in range(600)] for _ in range(4)])


@pytest.mark.long
def test_every_op_follows_at_its_edges(visit):
    ops = evaluable(visit(Value(1.0)))

    def build(leaves):
        unused = iter(leaves)
        return [op(*itertools.islice(unused, n)) for op, n in ops]

    points = [[x for _, n in ops for x in (a, b, 0.5)[:n]] for a in EDGES for b in EDGES]
    assert_follows(visit, build, points)


def test_take_follows_its_index(visit):
    assert_follows(visit, lambda v: TABLE["take"](*v), [[0, 5, 6, 7], [2, 5, 6, 7]])


def test_every_rule_in_the_table_can_be_written_as_a_recipe():
    for op in TABLE.values():
        assert len(recipe(op, op.arity or 3)["slopes"]) == (op.arity or 3)


def test_the_slopes_are_those_of_the_table(visit, monkeypatch):
    monkeypatch.setattr(TABLE["sin"], "partials", lambda x, out: (7 * x,))
    assert visit(Value(2.0, label="x").sin()).line("x", "grad") == "grad 14"


def test_a_change_shows_the_predicted_beside_the_real(visit):
    x = Value(3.0, label="x")
    page = visit((x * x).relu())
    page.change("x", 3.5)
    assert (page.line("x × x", "value"), page.line("x", "grad")) == ("value 12.25", "grad 7")
    assert (page.text_content("#predicted"), page.text_content("#real")) == ("+3", "+3.25")
    assert "small steps" not in page.text_content("#prediction")
    page.locator("#work [type=range]").press("Home")  # 3.5 less 3.5, still measured from 3
    assert (page.text_content("#predicted"), page.text_content("#real")) == ("-18", "-9")
    assert "only for small steps" in page.text_content("#prediction")
    assert page.locator(".edge.closed").text_content().strip() == "closed"
    page.fill("#work [type=number]", "")
    assert page.line("x", "value") == "value 0"
    page.click("#reset")
    assert page.line("x", "grad") == "grad 6"
    assert "Python if stays" in page.text_content("#frozen")


@pytest.mark.parametrize("ours", [True, False])
def test_descent_takes_the_steps_that_python_takes(visit, lecture, own, ours):
    kind = Value if ours else own
    layers, loss = lecture(kind)
    page = visit(loss)
    assert page.text_content("#trained") == "Descend moves 41 weights"
    page.fill("#rate", "0.03")
    start = loss.data
    for step in range(1, 4):
        page.click("#descend")
        loss.backward()
        weights = [p for layer in layers for w, b in layer for p in (*w, b)]
        moved, before = iter([p.data - 0.03 * p.grad for p in weights]), loss.data
        predicted = -0.03 * sum(p.grad**2 for p in weights)
        layers, loss = lecture(kind, draw_weight=moved.__next__)
        assert page.text_content("#cost") == f"result: {start:.4g} → {loss.data:.4g}"
        said = f"step {step}: predicted {predicted:.4g}, real {loss.data - before:.4g}"
        assert page.text_content("#trained") == said


def test_a_run_lowers_the_cost_at_the_rate_that_the_page_chose(visit):
    w, x = Value(0.0, label="w"), Value(30.0, label="x")
    page = visit((w * x - 60) ** 2)  # a rate of 0.01 would diverge
    assert page.text_content("#trained") == "Descend moves w"
    page.clock.install()
    page.click("#run")
    page.clock.run_for(6000)
    assert page.text_content("#run") == "Run" and page.line("w", "value") == "value 2"
    heights = [float(p.split(",")[1]) for p in page.get_attribute("#curve", "points").split()]
    assert len(heights) == 101 and heights == sorted(heights)


def test_steps_that_cannot_be_taken_are_refused_and_lose_nothing(visit):
    page = visit(Value(1.0, label="a").log())
    for rate, complaint in [("", "above 0"), ("-1", "above 0"), ("5", "lower rate")]:
        page.fill("#rate", rate)
        page.click("#descend")
        assert complaint in page.text_content("#trouble") and page.line("a", "value") == "value 1"
    page.box("a").click()
    page.uncheck("#work [type=checkbox]")
    page.click("#descend")
    assert "Nothing to train" in page.text_content("#trouble")


@pytest.mark.parametrize(
    "op", [special.lgamma, primitive(lambda x: x**3, lambda x, out: (3 * x * x,), name="exp")]
)
def test_an_op_that_the_page_lacks_is_named_and_the_steps_still_work(visit, op):
    x = Value(3.0, label="x")
    page = visit(y := op(x))
    assert f"cannot evaluate the op “{op.name}”" in page.inner_text("#still")
    assert not page.is_visible("#descend")
    y.backward()
    assert page.step_backward()[0][-1] == f"{x.grad:.4g}"
    page.box("x").click()
    assert page.table()[0][1] == "3" and not page.locator("#work input").count()


def test_a_leaf_that_was_read_with_two_numbers_cannot_be_changed(visit):
    x = Value(1.0, label="x")
    first = x.exp()
    x.data = 2.0
    assert "“x” was changed while" in visit(first + x.exp()).inner_text("#still")


def test_a_graph_that_is_too_large_says_so_and_its_ranges_are_still_whole(
    visit, boxes, monkeypatch
):
    monkeypatch.setattr("micrograd.viz.table.MAX_EDGES", 1000)
    model = nn.MLP(2, [8, 1], activation=tanh, seed=1)
    loss = sum(model([math.sin(i), math.cos(i)]) ** 2 for i in range(60))
    page = visit(loss)
    assert "edges, and the limit is 1,000" in page.inner_text("#still")
    assert page.box("layers[0]").locator("text").all_text_contents() in boxes(draw(loss, depth=1))
    page.find("layers[0].neurons[3].w[1]")
    loss.backward()
    assert page.locator("#case option:checked").text_content() == "case 1 of 60"
    (row,) = [row for row in page.step_backward() if row[0] == "w[1]"]
    assert row[-1] == f"{model.layers[0].neurons[3].w[1].grad:.4g}"
