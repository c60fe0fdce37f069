"""Redraw the pictures in this folder: python docs/images/regenerate.py

It needs the [test] extra, and chromium on the PATH for the screenshot.
"""

import shutil
from pathlib import Path

from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from sklearn.datasets import make_moons

import nn
from micrograd import Value, draw, explore, tanh

HERE = Path(__file__).parent
X, Y = make_moons(100, noise=0.1, random_state=1)
Y = 2 * Y - 1


def save(picture, name):
    (HERE / name).write_bytes(picture.pipe("svg"))


def hero():
    neuron = nn.Neuron(2, activation=tanh)
    neuron.load_state_dict({"w.0": 0.5, "w.1": 1.0, "b": 1.0})
    y = neuron([Value(2.0, label="x[0]"), Value(-1.5, label="x[1]")])
    loss = (y - 1) ** 2
    y.label, loss.label = "y", "loss"
    save(draw(loss), "hero.svg")


def lecture_loss():
    model = nn.MLP(3, [4, 4, 1], activation=tanh, output=tanh, seed=1)
    xs, ys = [[2, 3, -1], [3, -1, 0.5], [0.5, 1, 1], [1, 1, -1]], [1, -1, -1, 1]
    loss = sum((model(x) - y) ** 2 for x, y in zip(xs, ys, strict=True))
    loss.label = "loss"
    return loss


def neurons():
    save(draw(lecture_loss()), "neurons.svg")


def cases():
    model = nn.MLP(2, [16, 16, 1], seed=1)
    save(draw(sum(nn.hinge(model(x), y) for x, y in zip(X, Y, strict=True))), "cases.svg")


def screenshot():
    html = explore(lecture_loss()).html
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1100, "height": 720}, offline=True)
        page.set_content(html)
        page.select_option("#case", "1")
        page.locator(".opens", has_text="layers[0]").click()
        page.locator(".opens", has_text="neurons[1]").click()
        for _ in range(20):
            page.click("#descend")
        page.click("#turn")
        for _ in range(8):
            page.click("#next")
        page.screenshot(path=HERE / "explore.png")


def plots():
    model = nn.MLP(2, [8, 1], activation=tanh, seed=1)
    optimizer = nn.Adam(model.parameters(), lr=0.05)
    history = nn.fit(model, X, Y, loss=nn.squared_error, optimizer=optimizer, epochs=400)
    symmetry = nn.MLP(6, [2, 1])  # with the weights of the paper's Fig. 1
    hidden = [14.2, -3.6, 7.2, -7.2, 3.6, -14.2, -1.1, -14.2, 3.6, -7.1, 7.1, -3.6, 14.2, -1.1]
    for weight, number in zip(symmetry.parameters(), [*hidden, -8.8, -8.8, 6.4], strict=True):
        weight.data = number
    figure = Figure(figsize=(10, 8), layout="constrained")
    a, b, c, d = figure.subplots(2, 2).flat
    nn.plot.loss(history, a).set_title("loss")
    nn.plot.decision_boundary(model, X, Y, b).set_title("decision_boundary")
    nn.plot.hinton(symmetry.layers[0], c).set_title("hinton")
    nn.plot.network(symmetry, d).set_title("network")
    figure.savefig(HERE / "plots.png", dpi=90)


if __name__ == "__main__":
    for picture in (hero, neurons, cases, screenshot, plots):
        picture()
