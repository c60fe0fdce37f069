import html
import itertools
import math
import os
import random
import re
import shutil

import pytest

import nn
from micrograd import Value, explore, sigmoid

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"
DESKTOP = {"viewport": {"width": 1280, "height": 720}}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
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


def lecture_network(kind, widths=(4, 4, 1), cases=4, wrap=float, fire=None, draw_weight=None):
    """The lecture's network and loss, from plain lists. `layers[i][j]` is (weights, bias)."""
    rng, sizes = random.Random(1), [3, *widths]
    draw_weight = draw_weight or (lambda: rng.uniform(-1, 1))
    layers = [
        [([kind(draw_weight()) for _ in range(nin)], kind(draw_weight())) for _ in range(n)]
        for nin, n in itertools.pairwise(sizes)
    ]
    fire = fire or (lambda products, b: sum(products, b).tanh())
    xs = [[2.0, 3.0, -1.0], [3.0, -1.0, 0.5], [0.5, 1.0, 1.0], [1.0, 1.0, -1.0]][:cases]
    outputs = []
    for x in xs:
        x = list(map(wrap, x))
        for layer in layers:
            x = [fire((wi * xi for wi, xi in zip(w, x, strict=True)), b) for w, b in layer]
        outputs.append(x[0])
    return layers, sum((y - d) ** 2 for y, d in zip(outputs, [1.0, -1.0, -1.0, 1.0], strict=False))


@pytest.fixture
def lecture():
    return lecture_network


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


class Reader:
    """A page of `explore`, or the frame that holds one, and what a reader can see and do there."""

    def __init__(self, page):
        self.page = page

    def __getattr__(self, name):
        return getattr(self.page, name)

    def box(self, title):
        return self.locator(".node", has=self.get_by_text(title, exact=True))

    def line(self, title, use):
        line = self.box(title).locator(f".{use}")
        return line.text_content() if line.is_visible() else None

    def table(self):
        cell = "c => c.querySelector('input')?.value ?? c.textContent"
        return self.locator("#work tr").evaluate_all(
            f"rs => rs.slice(1).map(r => [...r.cells].map({cell}))"
        )

    def step_backward(self):
        """Step through the whole backward pass, and collect the rows of its tables."""
        self.click("#turn")
        rows = []
        while self.text_content("#progress").startswith("backward"):
            rows += self.table()
            self.keyboard.press("ArrowRight")
        return rows

    def find(self, name):
        self.fill("#search", name)
        self.press("#search", "Enter")

    def change(self, name, value):
        self.find(name)
        self.locator("#work [type=number]").first.fill(str(value))

    def shows(self, inner, outer="#stage"):
        """Whether all of `inner` lies within `outer`."""
        a, b = inner.bounding_box(), self.locator(outer).bounding_box()
        sides = [("x", "width"), ("y", "height")]
        return all(b[at] - 1 <= a[at] <= b[at] + b[size] - a[size] + 1 for at, size in sides)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a root's page, or some HTML. The page may raise no error and fetch nothing else."""
    path, pages, trouble = tmp_path / "page.html", [], []

    def open_page(root, phone=False):
        pages.append(page := browser.new_page(**(PHONE if phone else DESKTOP), offline=True))
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))
        path.write_text(root, "utf-8") if isinstance(root, str) else explore(root).save(path)
        page.goto(path.as_uri())
        page.wait_for_selector(".node, svg, iframe")
        return Reader(page)

    yield open_page
    for page in pages:
        page.close()
    assert not trouble
