"""How pictures and pages look: on a phone under real touches, and on a laptop."""

import pytest
from micrograd.nn._paper import EXPERIMENTS

import nn
from micrograd import Value, draw, sigmoid, tanh


def swipe(page, *fingers):
    """Each finger goes from (x, y) by (dx, dy)."""
    screen = page.context.new_cdp_session(page.page)
    for i in range(11):
        points = [
            {"id": k, "x": x + dx * i / 10, "y": y + dy * i / 10}
            for k, (x, y, dx, dy) in enumerate(fingers)
        ]
        screen.send(
            "Input.dispatchTouchEvent",
            {"type": "touchMove" if i else "touchStart", "touchPoints": points},
        )
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def middle(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def type_size(page):
    """Of a box's numbers, in pixels on the screen."""
    return page.locator(".value").first.evaluate(
        "t => t.getAttribute('font-size') * t.getScreenCTM().a"
    )


@pytest.fixture
def phone(visit, lecture):
    return visit(lecture(Value)[1], phone=True)


def test_a_finger_drags_the_picture_as_far_as_it_goes(phone):
    x, y = middle(phone.box("layers[0]"))
    swipe(phone, (x, y, -30, 200))
    assert middle(phone.box("layers[0]")) == pytest.approx((x - 30, y + 200), abs=2)  # not opened
    phone.box("layers[0]").tap()
    phone.box("neurons[3]").wait_for()


def test_two_fingers_zoom_about_their_middle(phone):
    box = phone.box("layers[1]")
    (x, y), width = middle(box), box.bounding_box()["width"]
    swipe(phone, (x - 40, y, -40, 0), (x + 40, y, 40, 0))
    assert box.bounding_box()["width"] == pytest.approx(2 * width, rel=0.02)
    assert middle(box) == pytest.approx((x, y), abs=3)
    assert phone.evaluate("visualViewport.scale") == 1


@pytest.mark.long
def test_a_phone_starts_with_the_model_in_view_under_a_low_header(visit, phone, moons):
    for page in (phone, visit(moons[1], phone=True)):
        assert page.shows(page.box("layers[0]")) and page.shows(page.box("layers[1]"))
        page.box("layers[1]").tap()
        page.box("neurons[0]").tap()
        assert page.locator("header").bounding_box()["height"] <= 50
        assert page.locator("#stage").bounding_box()["height"] >= 420
        assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") <= [
            390,
            844,
        ]


@pytest.mark.long
def test_on_a_phone_a_match_and_each_step_come_into_view_with_the_running_sum(phone):
    phone.find("layers.1.neurons.2.w.3")
    assert phone.text_content(".chosen .title") == "w[3]" and phone.shows(phone.locator(".chosen"))
    phone.select_option("#case", "1")
    phone.tap("#turn")
    for _ in range(14):
        phone.tap("#next")
        assert phone.shows(phone.locator("#work td").nth(5), "#panel")
        assert any(map(phone.shows, phone.locator(".node.current").all()))
    assert phone.text_content("#progress") == "backward 15 of 15"


def test_the_controls_fit_a_notebook_on_a_phone(phone):
    phone.set_viewport_size({"width": 266, "height": 660})
    assert all(phone.shows(control, "body") for control in phone.locator("footer button").all())
    assert phone.locator("#slider").bounding_box()["width"] > 100


def test_a_finger_moves_a_weight(phone):
    phone.find("layers[2].neurons[0].b")
    before = phone.text_content("#cost")
    swipe(phone, (*middle(phone.locator("#work [type=range]")), -30, 0))
    assert phone.text_content("#cost") != before and phone.shows(phone.locator("#real"), "#panel")


@pytest.mark.parametrize("inputs", [3, 4, 5, 6, 16])
@pytest.mark.parametrize("cases", [1, 5])
@pytest.mark.long
def test_on_a_laptop_a_neuron_opens_whole_and_legible(visit, inputs, cases):
    model = nn.MLP(inputs, [inputs, 1], activation=tanh, output=tanh, seed=1)
    page = visit(sum(model([0.1 * k] * inputs) for k in range(cases)))
    for layer in ("layers[0]", "layers[1]"):
        page.box(layer).click()
        page.box("neurons[0]").click()
        assert page.shows(page.locator("#sheet")) and type_size(page) >= 11
        page.click("#trail button >> nth=0")


def test_the_mouse_pans_and_zooms(visit, network):
    page = visit(network[1])
    layer = page.box("layers[0]")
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


CROSSED_LABELS = """() => [...document.querySelectorAll(".edge text")].filter((text) => {
  const { x, y, width, height } = text.getBBox();
  return [...document.querySelectorAll(".edge path")].some((path) => {
    const step = path.getTotalLength() / 200;
    return Array.from({ length: 200 }, (_, i) => path.getPointAtLength(i * step))
      .some((p) => p.x > x + 1 && p.x < x + width - 1 && p.y > y + 2 && p.y < y + height - 2);
  });
}).map((text) => text.textContent)"""


def test_no_edge_runs_through_a_label(visit):
    x, model = Value(3.0, label="x"), nn.MLP(3, [2, 2], activation=sigmoid, seed=1)
    roots = [EXPERIMENTS["symmetry"](0).graph(), x * x, nn.squared_error(model([1, 2, 3]), [0, 1])]
    for root in roots:
        page = visit(f"<meta charset=utf-8>{draw(root, depth=2).pipe('svg', encoding='utf-8')}")
        assert page.locator(".edge text").count() and page.evaluate(CROSSED_LABELS) == []


def test_the_cost_curve_keeps_clear_of_its_text(phone):
    phone.get_by_role("button", name="Descend").click()
    curve, text = (phone.locator(x).bounding_box() for x in ("figure svg", "figcaption"))
    assert curve["width"] > 60 and curve["x"] + curve["width"] <= text["x"]
