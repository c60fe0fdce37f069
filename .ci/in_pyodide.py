"""What a learner does in a browser. .ci/pyodide runs this."""

import math
import sys

import micrograd
import nn
from micrograd import Value, grad
from nn.__main__ import main

assert sys.platform == "emscripten"
assert math.isclose(grad(grad(micrograd.sin))(1.0), -math.sin(1.0))
assert "tanh" in micrograd.draw(Value(0.5).tanh()).source

# docs/limits.md promises this depth.
x = y = Value(1.0)
for _ in range(2000):
    y = y + x
y.backward()
del y
assert x.grad == 2001

X, Y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
model = nn.MLP(2, [8, 1], activation=micrograd.tanh, seed=0)
optimizer = nn.Adam(model.parameters(), 0.05)
nn.fit(model, X, Y, loss=nn.squared_error, optimizer=optimizer, epochs=200)
assert [round(output) for output in nn.predict(model, X)] == Y
assert main(["xor"]) == 0

try:
    micrograd.compile(abs, 1.0)
except ImportError as error:
    assert "needs llvmlite" in str(error) and "pip install" not in str(error), error
else:
    raise AssertionError("compiled without llvmlite")
print("The base install works in Pyodide.")
