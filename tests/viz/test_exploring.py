"""Stepping, opening and searching, in a real browser."""

import math

import pytest

import nn
from micrograd import Value, draw, explore, tanh
from micrograd.core import graph

ROUNDED = {"rel": 2e-3, "abs": 1e-4}  # tables have four digits


def test_each_step_of_a_small_graph(visit):
    x = Value(3.0, label="x")
    page = visit(x * x)
    page.click("#first")
    assert page.line("x × x", "value") is None
    page.click("#next")
    assert (page.text_content("#say"), page.line("x × x", "value")) == ("3 × 3 = 9", "value 9")
    page.click("#next")
    assert (page.line("x × x", "grad"), page.line("x", "grad")) == ("grad 1", None)
    page.click("#next")
    assert (page.table(), page.line("x", "grad")) == ([["x", "1", "3", "3", "0", "3"]], "grad 3")
    page.click("#next")
    assert (page.table(), page.line("x", "grad")) == ([["x", "1", "3", "3", "3", "6"]], "grad 6")
    page.click("#previous")
    assert page.line("x", "grad") == "grad 3"


@pytest.mark.parametrize("graphviz", ["system", "bundled"])
def test_the_page_says_what_draw_says(visit, lecture, boxes, monkeypatch, graphviz):
    if graphviz == "bundled":
        pytest.importorskip("pygraphviz")
        monkeypatch.setenv("PATH", "")
    _, loss = lecture(Value)
    page = visit(loss)
    page.click("#trail >> text=neurons")
    shown = [
        page.locator(f"#b{i} text").all_text_contents()
        for i in range(page.locator(".node").count())
    ]
    assert shown == boxes(draw(loss))
    numbers = [0.0, -0.0, 1e-5, -1.23456e-4, 9999.6, 1234.4, 1e21, 0.99996, 5e-324, -math.inf]
    assert page.evaluate("xs => xs.map(x => number(x))", numbers) == [
        f"{x + 0.0:.4g}" for x in numbers
    ]


def test_open_a_neuron_and_step_to_the_gradients_of_backward(visit, network):
    model, loss = network
    page = visit(loss)
    page.box("layers[0]").click()
    page.box("neurons[1]").click()
    page.keyboard.press("b")
    assert page.line("w[0]", "grad") is None
    page.step_backward()
    loss.backward()
    weights = model.layers[0].neurons[1].parameters()
    for name, weight in zip(["w[0]", "w[1]", "b"], weights, strict=True):
        assert page.line(name, "grad") == f"grad {weight.grad:.4g}"
    page.keyboard.press("Escape")
    assert page.box("neurons[0]").count() == 1


def test_every_row_of_a_whole_network_adds_up(visit, network):
    model, loss = network
    page = visit(loss)
    page.get_by_text("arithmetic").click()
    sums = {}
    for name, *cells in page.step_backward():
        incoming, local, passed, before, after = map(float, cells)
        assert incoming * local == pytest.approx(passed, **ROUNDED)
        assert before + passed == pytest.approx(after, **ROUNDED)
        sums[name] = cells[-1]
    loss.backward()
    for i, layer in enumerate(model.layers):
        for j, neuron in enumerate(layer.neurons):
            for name, weight in zip(["w[0]", "w[1]", "b"], neuron.parameters(), strict=True):
                assert sums[f"layers[{i}].neurons[{j}].{name}"] == f"{weight.grad:.4g}"


def test_a_box_has_the_colour_of_its_gradient_so_far(visit):
    x = Value(1.0, label="x")
    page = visit(x * -5 + x)

    def lean():
        fill = page.box("x").locator("polygon").evaluate("shape => getComputedStyle(shape).fill")
        red, _, blue = map(float, fill.removeprefix("color(srgb").strip(" )").split())
        return "orange" if red > blue else "blue" if red < blue else "white"

    page.click("#turn")
    seen = []
    for _ in range(4):
        seen.append((page.line("x", "grad"), lean()))
        page.click("#next")
    assert list(dict.fromkeys(seen)) == [(None, "white"), ("grad 1", "orange"), ("grad -4", "blue")]


def test_opening_a_box_keeps_the_readers_place(visit, network):
    page = visit(network[1])
    page.click("#turn")
    page.click("#next")
    page.click("#zoom-out")
    before = page.text_content("#progress"), page.box("layers[1]").bounding_box()
    page.box("layers[1]").click()
    assert page.text_content("#progress").startswith("backward 1 of")  # it has not come here yet
    page.click("#next")
    page.keyboard.press("Escape")
    assert (page.text_content("#progress"), page.box("layers[1]").bounding_box()) == before
    page.box("layers[1]").click()
    assert page.text_content("#progress").startswith("backward 2 of")


def test_the_reader_chooses_a_case_and_it_is_kept(visit):
    model = nn.MLP(2, [3, 3, 1], activation=tanh, seed=1)
    losses = [(model([x, 1 - x]) - 1) ** 2 for x in (0.1, 0.7, -0.4, 2.0)]
    page = visit(sum(losses))
    page.select_option("#case", label="case 3 of 4")
    assert page.line("input[0]", "value") == "value -0.4"
    for i in (0, 1):
        weight = model.layers[i].neurons[2].w[1]
        model.zero_grad()
        losses[2].backward()
        share = weight.grad
        sum(losses[:2] + losses[3:]).backward()
        page.box(f"layers[{i}]").click()
        page.box("neurons[2]").click()
        assert page.locator("#case option:checked").text_content() == "case 3 of 4"
        assert page.line("w[1]", "share") == f"this case: {share:.4g}"
        assert page.line("w[1]", "grad") == f"grad {weight.grad:.4g}"
        (row,) = [row for row in page.step_backward() if row[0] == "w[1]"]
        assert row[3:] == [f"{x:.4g}" for x in (share, weight.grad - share, weight.grad)]
        page.click("#trail button >> nth=0")
    page.find("layers[1].neurons[2].w[1]")
    page.select_option("#case", label="all 4 cases")
    assert page.line("w[1]", "share") == "summed over cases"
    rows = [row for row in page.step_backward() if row[0].startswith("w[1],")]
    assert [row[0] for row in rows] == [f"w[1], case {k}" for k in (1, 2, 3, 4)]
    assert (rows[0][4], rows[-1][5]) == ("0", f"{weight.grad:.4g}")


def test_the_page_opens_at_a_nan_in_one_input_and_it_can_be_mended(visit):
    model = nn.MLP(2, [3, 1], activation=tanh, seed=1)
    page = visit(sum(model([1.0, x]) for x in [1, 2, 3, 4, float("nan"), 6, 7, 8]))
    assert page.text_content("#alarm") == "Not finite: input[1] of case 5 is nan"
    assert page.shows(page.locator(".faulty")) and page.line("input[1]", "value") == "value nan"
    for layer in ("layers[1]", "layers[0]"):
        page.box(layer).click()
        assert page.locator("#case option:checked").text_content() == "case 5 of 8"
        assert "value nan" in page.locator(".value").all_text_contents()
        page.keyboard.press("Escape")
    page.click("#descend")
    assert "Mend" in page.text_content("#trouble")
    page.change("input[1]", 5)
    assert not page.locator(".faulty").count() and not page.is_visible("#alarm")
    assert "nan" not in page.locator("#stage").inner_text().replace("nan or inf began", "")


@pytest.mark.parametrize("phone", [False, True])
def test_the_page_opens_inside_the_neuron_where_a_nan_began(visit, phone):
    model = nn.MLP(1, [3, 1], activation=lambda v: v.sqrt(), init=lambda rng, fan_in: 1.0)
    page = visit(sum(model([x]) for x in [1, 2, 3, 4, -5, 6, 7, 8]), phone)
    assert page.locator("#case option:checked").text_content() == "case 5 of 8"
    assert "sqrt" in page.text_content(".faulty .title") and page.shows(page.locator(".faulty"))


@pytest.mark.long
def test_search_finds_a_weight_among_a_hundred_cases_by_any_of_its_names(visit, moons):
    model, loss = moons
    page = visit(loss)
    loss.backward()
    weight = model.layers[1].neurons[3].w[1]
    expected = ["w[1]", f"{weight.data:.8g}", f"{weight.grad:.8g}"]
    assert weight.grad != 0
    for node in graph.walk([loss]):
        node.grad = 0.0
    for name in (
        "layers[1].neurons[3].w[1]",
        "layers.1.neurons.3.w.1",
        "model.layers[1].neurons[3].w[1]",
    ):
        page.click("#trail button >> nth=0")
        page.find(name)
        assert page.table()[0][:3] == expected
        assert page.text_content("#trail").endswith("layers[1]›neurons[3]")
    page.find("layers.1.neurons.3.w.16")
    assert page.text_content("#matches") == "0 found"


@pytest.mark.long
def test_a_long_chain(visit, chain):
    page = visit(chain[1])
    assert page.locator(".node").count() < 15
    page.keyboard.press("0")
    page.locator(".node", has_text="left out").click()
    assert "no room" in page.text_content("#say")


def test_what_was_left_out_opens(visit):
    x = Value(0.5)
    for _ in range(150):
        x = x.sin()
    page = visit(x)
    page.keyboard.press("0")
    page.box("142 nodes left out").click()
    assert page.box("134 nodes left out").count() == 1
    assert page.step_backward()


def test_a_list_of_outputs_and_a_lone_leaf(visit):
    x = Value(3.0, label="x")
    page = visit([x * x, x.log(), Value(1.0, label="alone")])
    assert (page.line("x", "grad"), page.line("alone", "grad")) == ("grad 6.333", "grad 1")
    assert page.text_content("#cost") == f"sum of outputs: {10 + math.log(3):.4g}"
    assert visit(x).step_backward() == []


def test_labels_stay_text(visit, odd_labels):
    root, shown = odd_labels
    page = visit(root)
    assert set(shown.values()) <= set(page.locator(".title").all_text_contents())
    assert set(shown.values()) <= {row[0] for row in page.step_backward()}
    assert page.locator("script").count() == 2


def test_two_pages_in_one_notebook_keep_apart(visit):
    x = Value(3.0, label='"></iframe>')
    page = visit("".join(explore(root)._repr_html_() for root in (x * x, x + x)))
    first, second = (page.frame_locator("iframe").nth(i) for i in range(2))
    first.locator(".node").first.wait_for()
    first.locator("#first").click()
    page.keyboard.press("ArrowRight")
    assert first.locator("#say").text_content() == "3 × 3 = 9"
    second.locator("#last").scroll_into_view_if_needed()
    assert second.locator(".title").first.text_content() == x.label
    assert second.locator("#progress").text_content() == "both passes done"
