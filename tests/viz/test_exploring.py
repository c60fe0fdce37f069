"""The page, driven in a real browser."""

import os
import shutil

import pytest

import nn
from micrograd import Value, explore
from micrograd.core import graph

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@pytest.fixture(scope="module")
def browser():
    give_up = pytest.fail if os.environ.get("MICROGRAD_FULL_TESTS") == "1" else pytest.skip
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        give_up("the browser tests need chromium on the PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        give_up("the browser tests need playwright")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET.split())


@pytest.fixture
def visit(browser, tmp_path):
    """Open a root's page, or some HTML. The page may raise no error and fetch nothing else."""
    page = browser.new_page(viewport={"width": 1400, "height": 800}, offline=True)
    page.set_default_timeout(20_000)
    path, trouble = tmp_path / "page.html", []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))

    def open_page(root):
        explore(root).save(path) if isinstance(root, Value) else path.write_text(root, "utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not trouble


def box(page, title):
    return page.locator(".node", has=page.get_by_text(title, exact=True))


def grad_shown(page, title):
    line = box(page, title).locator(".grad")
    return line.text_content() if line.is_visible() else None


def table(page):
    rows = page.locator("#work tr")
    return rows.evaluate_all("rs => rs.slice(1).map(r => [...r.cells].map(c => c.textContent))")


def step_backward(page):
    """Step through the whole backward pass by keyboard, and collect the rows of its tables."""
    page.keyboard.press("b")
    rows = []
    while page.text_content("#progress").startswith("backward"):
        rows += table(page)
        page.keyboard.press("ArrowRight")
    return rows


def test_each_step_of_a_small_graph(visit):
    x = Value(3.0, label="x")
    page = visit(x * x)
    page.click("#first")
    assert not box(page, "x × x").locator(".value").is_visible()
    page.click("#next")
    assert page.text_content("#say") == "3 × 3 = 9"
    assert box(page, "x × x").locator(".value").is_visible()
    page.click("#next")
    assert (grad_shown(page, "x × x"), grad_shown(page, "x")) == ("grad 1", None)
    page.click("#next")
    assert (table(page), grad_shown(page, "x")) == ([["x", "1", "3", "3", "0", "3"]], "grad 3")
    page.click("#next")
    assert (table(page), grad_shown(page, "x")) == ([["x", "1", "3", "3", "3", "6"]], "grad 6")
    page.click("#previous")
    assert grad_shown(page, "x") == "grad 3"


def test_open_a_neuron_and_step_to_the_gradients_of_backward(visit, network):
    model, loss = network
    page = visit(loss)
    box(page, "layers[0]").click()
    box(page, "neurons[1]").click()
    page.keyboard.press("b")
    assert grad_shown(page, "w[0]") is None
    step_backward(page)
    loss.backward()
    weights = model.layers[0].neurons[1].parameters()
    for name, weight in zip(["w[0]", "w[1]", "b"], weights, strict=True):
        assert grad_shown(page, name) == f"grad {weight.grad:.4g}"
    page.keyboard.press("Escape")
    assert box(page, "neurons[0]").count() == 1


def test_every_row_of_a_whole_network_adds_up(visit, network):
    model, loss = network
    page = visit(loss)
    page.get_by_text("depth 3").click()
    sums = {}
    for name, *cells in step_backward(page):
        incoming, local, passed, before, after = map(float, cells)
        assert incoming * local == pytest.approx(passed, rel=1e-4)
        assert before + passed == pytest.approx(after, rel=1e-4, abs=1e-6)
        sums[name] = after
    loss.backward()
    for i, layer in enumerate(model.layers):
        for j, neuron in enumerate(layer.neurons):
            for name, weight in zip(["w[0]", "w[1]", "b"], neuron.parameters(), strict=True):
                shown = sums[f"layers[{i}].neurons[{j}] › {name}"]
                assert shown == pytest.approx(weight.grad, rel=1e-5)


def test_search_finds_a_weight_among_a_hundred_cases(visit, moons):
    model, loss = moons
    page = visit(loss)
    page.keyboard.press("/")
    page.keyboard.type("layers[1].neurons[3] › w[2]")
    page.keyboard.press("Enter")
    loss.backward()
    weight = model.layers[1].neurons[3].w[2]
    expected = weight.grad
    for node in graph.walk([loss]):
        node.grad = 0.0
    assert expected != 0
    ((_, value, gradient),) = table(page)
    assert (float(value), float(gradient)) == (weight.data, pytest.approx(expected, rel=1e-12))
    assert page.locator(".chosen .title").text_content() == "w[2]"
    page.keyboard.press("Escape")
    # Only one case is in view, so the running sum must start from the other 99.
    (row,) = [row for row in step_backward(page) if row[0].endswith("› w[2]")]
    assert float(row[4]) != 0 and float(row[5]) == pytest.approx(expected, rel=1e-5)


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
    box(page, "142 nodes left out").click()
    assert box(page, "134 nodes left out").count() == 1


def test_a_batch_opens_at_the_case_with_the_nan(visit):
    model = nn.MLP(1, [3, 1], activation=lambda v: v.sqrt(), init=lambda rng, fan_in: 1.0)
    page = visit(sum(model([x]) for x in [1, 2, 3, 4, -5, 6, 7, 8]))
    box(page, "layers[0]").click()
    assert "call 5 of 8" in page.text_content("#notes")
    assert page.locator(".fault").count() == 1


def test_pan_and_zoom(visit, network):
    page = visit(network[1])
    layer = box(page, "layers[0]")
    before = layer.bounding_box()
    layer.hover()
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"] / 2 + 80, before["y"] + 20, steps=4)
    page.mouse.up()
    assert layer.bounding_box()["x"] == pytest.approx(before["x"] + 80, abs=2)  # and not opened
    page.click("#zoom-in")
    assert layer.bounding_box()["width"] == pytest.approx(1.25 * before["width"], rel=0.01)
    page.click("#fit")
    assert layer.bounding_box() == pytest.approx(before)


def test_labels_stay_text(visit, odd_labels):
    root, shown = odd_labels
    page = visit(root)
    assert set(shown.values()) <= set(page.locator(".title").all_text_contents())
    assert set(shown.values()) <= {row[0] for row in step_backward(page)}
    assert page.locator("script").count() == 2


def test_two_pages_in_one_notebook_keep_apart(visit):
    x = Value(3.0, label='"></iframe>')
    page = visit("".join(explore(root)._repr_html_() for root in (x * x, x + x)))
    first, second = (page.frame_locator("iframe").nth(i) for i in range(2))
    first.locator("#first").click()
    page.keyboard.press("ArrowRight")
    assert first.locator("#say").text_content() == "3 × 3 = 9"
    assert second.locator("#progress").text_content() == "both passes done"
    assert second.locator(".title").first.text_content() == x.label
