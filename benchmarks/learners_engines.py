"""Small engines of many designs, right and wrong, to try `check_engine` on.

An engine is source text, so that a slip is one replacement in it.
"""

import itertools

# An op: its value, and its slope for each input.
OPS = {
    "__mul__": ("self.data * other.data", "other.data", "self.data"),
    "__add__": ("self.data + other.data", "1", "1"),
    "__sub__": ("self.data - other.data", "1", "-1"),
    "__truediv__": ("self.data / other.data", "1 / other.data", "-out.data / other.data"),
    "__pow__": ("self.data ** n", "n * self.data ** (n - 1)"),
    "__neg__": ("-self.data", "-1"),
    "exp": ("math.exp(self.data)", "out.data"),
    "log": ("math.log(self.data)", "1 / self.data"),
    "tanh": ("(math.exp(2 * self.data) - 1) / (math.exp(2 * self.data) + 1)", "1 - out.data**2"),
    "sigmoid": ("1 / (1 + math.exp(-self.data))", "out.data * (1 - out.data)"),
    "relu": ("max(self.data, 0)", "self.data > 0"),
}
# Ops that are made of other ops.
REFLECTED = {
    "__radd__": "self + other",
    "__rmul__": "self * other",
    "__rsub__": "Value(other) - self",
    "__rtruediv__": "Value(other) / self",
}
DERIVED = {
    "__neg__": "self * -1",
    "__sub__": "self + other * -1",
    "__truediv__": "self * other ** -1",
    "tanh": "((self * 2).exp() - 1) / ((self * 2).exp() + 1)",
    "sigmoid": "((-self).exp() + 1) ** -1",
}

HEAD = """
import math

class Value:
    def __init__(self, data, children=()):
        self.data, self.grad = data, 0
        self._prev = tuple(children)
        self._backward = lambda: None
"""
DEPTH_FIRST = """
    def backward(self):
        order, seen = [], set()
        def visit(node):
            if node not in seen:
                seen.add(node)
                for child in node._prev:
                    visit(child)
                order.append(node)
        visit(self)
        self.grad = 1
        for node in reversed(order):
            node._backward()
"""
BY_COUNTING = """
    def backward(self):
        users, nodes = {self: 0}, [self]
        for node in nodes:
            for child in node._prev:
                if child not in users:
                    nodes.append(child)
                users[child] = users.get(child, 0) + 1
        self.grad, ready = 1, [self]
        while ready:
            node = ready.pop()
            node._backward()
            for child in node._prev:
                users[child] -= 1
                if not users[child]:
                    ready.append(child)
"""
AS_FOUND = """
    def backward(self):
        self.grad, waiting, seen = 1, [self], set()
        while waiting:
            node = waiting.pop(0)
            if node not in seen:
                seen.add(node)
                node._backward()
                waiting += node._prev
"""
# No closures: a node holds pairs of a child and a slope.
PAIRS = """
import math

class Value:
    __slots__ = ("data", "grad", "pairs")
    def __init__(self, data):
        self.data, self.grad, self.pairs = data, 0.0, []
    def backward(self, share=1.0):
        self.grad += share
        for child, slope in self.pairs:
            child.backward(share * slope)
"""


def _def(name):
    extra = ", n" if name == "__pow__" else ", other" if len(OPS.get(name, "...")) == 3 else ""
    return f"    def {name}(self{extra}):\n"


def op(name, closure=True):
    value, *slopes = OPS[name]
    pairs = list(zip(["self", "other"], slopes, strict=False))
    lines = ["assert isinstance(n, (int, float))"] if name == "__pow__" else []
    lines += ["if not isinstance(other, Value): other = Value(other)"] * (len(pairs) - 1)
    if closure:
        lines += [f"out = Value({value}, [{', '.join(x for x, _ in pairs)}])", "def step():"]
        lines += [f"    {x}.grad += ({slope}) * out.grad" for x, slope in pairs]
        lines += ["out._backward = step"]
    else:
        lines += [f"out = Value({value})", *[f"out.pairs.append(({x}, {s}))" for x, s in pairs]]
    return _def(name) + "".join(f"        {line}\n" for line in [*lines, "return out"])


def source(names=OPS, made_of_others=REFLECTED, head=HEAD + DEPTH_FIRST):
    ops = [op(name, closure=head != PAIRS) for name in names if name not in made_of_others]
    return head + "".join(
        ops + [f"{_def(x)}        return {y}\n" for x, y in made_of_others.items()]
    )


def swap(text, old, new):
    assert old in text, old
    return text.replace(old, new)


def build(text):
    names = {"__name__": "learner"}
    exec(text, names)
    return names["Value"]


def with_sets(text):
    return swap(text, "tuple(children)", "set(children)")


PLAIN, COMPOSED = source(), source(made_of_others=REFLECTED | DERIVED)
NUMPY = swap(
    swap(COMPOSED, "import math", "import numpy as math"), "= data, 0", "= NUMBER(data), 0"
)
WRAP = "if not isinstance(other, Value): other = Value(other)"
RIGHT = {
    "closures": PLAIN,
    "sets, and ops made of ops": with_sets(COMPOSED),
    "+ and * of nodes only": swap(source(["__add__", "__mul__"], {}), WRAP, ""),
    "+ only": source(["__add__"], {}),
    "tanh only": source(["tanh"], {}),
    "asserts": swap(
        swap(source(made_of_others={}), WRAP, "assert isinstance(other, Value)"),
        "def log(self):\n",
        "def log(self):\n        assert self.data > 0.3\n",
    ),
    "counts its users": with_sets(source(head=HEAD + BY_COUNTING)),
    "recursive, by every route": source(made_of_others=REFLECTED | DERIVED, head=PAIRS),
    "clears inner grads": swap(
        PLAIN, "node._backward()", "node._backward(); node.grad = None if node._prev else node.grad"
    ),
    "starts again from 0": swap(PLAIN, "seen.add(node)", "seen.add(node); node.grad = 0"),
    "powers by exp and log": source(
        made_of_others={
            "__pow__": "(self.log() * n).exp()",
            "__rpow__": "(self * math.log(other)).exp()",
        }
    ),
    "NumPy float64": swap(NUMPY, "NUMBER", "math.float64"),
    "NumPy float32": swap(NUMPY, "NUMBER", "math.float32"),
    "NumPy arrays": swap(NUMPY, "NUMBER(data)", "math.array(data, dtype=float)"),
}


def slips_in_ops():
    """For each slip in each op: a name, the source, and the first line that it should get."""
    designs = {"plain": PLAIN, "composed": with_sets(COMPOSED), "+ only": RIGHT["+ only"]}
    for (design, whole), (name, (value, *slopes)) in itertools.product(
        designs.items(), OPS.items()
    ):
        if op(name) not in whole:
            continue
        edits = [
            ("Wrong value", f"Value({value},", f"Value(({value}) * 1.001,"),
            ("Nothing passed back", "out._backward = step", "pass"),
            ("No node returned", "return out", "pass"),
            ("No node returned", "return out", "return out.data"),
            ("= for +=", "+=", "="),
            ("Forgotten out.grad", " * out.grad", ""),
        ]
        for x, slope in zip(["self", "other"], slopes, strict=False):
            line, children = f"{x}.grad += ({slope}) * out.grad", ["self", "other"][: len(slopes)]
            edits += [
                ("= for +=", line, line.replace("+=", "=")),
                ("Forgotten out.grad", line, line.replace(" * out.grad", "")),
                *[("Wrong local derivative", line, f"{line} * {k}") for k in (-1, 2, 1.001)],
                ("Nothing passed back", line, "pass"),
                ("Missing child", f"[{', '.join(children)}]", f"[{''.join({*children} - {x})}]"),
            ]
        for kind, old, new in edits:
            wrong = swap(whole, op(name), swap(op(name), old, new))
            yield f"{design} {name}: {old} -> {new}", wrong, f"{kind} in Value.{name}"
    for name, old, new in [
        ("__rsub__", "Value(other) - self", "self - other"),
        ("__rtruediv__", "Value(other) / self", "self / other"),
    ]:
        yield f"{name} turned round", swap(PLAIN, old, new), f"Wrong value in Value.{name}"


def slips_in_backward():
    edits = [
        ("No starting gradient", DEPTH_FIRST, "self.grad = 1", "pass"),
        ("No starting gradient", DEPTH_FIRST, "self.grad = 1", "self.grad = self.data"),
        ("Nothing passed back", DEPTH_FIRST, "node._backward()", "node._backward"),
        ("Bad order", DEPTH_FIRST, "reversed(order)", "order"),
        ("Bad order", DEPTH_FIRST, "reversed(order)", "seen"),
        ("Bad order", DEPTH_FIRST, "reversed(order)", "[self]"),
        ("Bad order", AS_FOUND, "pop(0)", "pop(0)"),
        ("Bad order", AS_FOUND, "pop(0)", "pop()"),
        ("Node visited twice", DEPTH_FIRST, "seen.add(node)", "pass"),
        ("Node visited twice", DEPTH_FIRST, "reversed(order)", "[self, *reversed(order)]"),
        ("Node visited twice", AS_FOUND, "if node not in seen", "if True"),
        ("Node visited twice", AS_FOUND.replace("(0)", "()"), "if node not in seen", "if True"),
        ("Endless loop", AS_FOUND, "waiting.pop(0)", "waiting[0]"),
        ("Error", DEPTH_FIRST, "visit(child)", "visit(chlid)"),
        ("Error", BY_COUNTING, "users[child] -= 1", "users[child] -= 1; nodes.remove(child)"),
    ]
    designs = {"composed": (OPS, REFLECTED | DERIVED), "+ and tanh": (["__add__", "tanh"], {})}
    for (kind, walk, old, new), (design, ops) in itertools.product(edits, designs.items()):
        wrong = source(*ops, head=HEAD + swap(walk, old, new))
        for held, text in ("tuples", wrong), ("sets", with_sets(wrong)):
            yield f"{design}, {held}: {kind}: {old} -> {new}", text, f"{kind} in Value.backward"


WRONG = [*slips_in_ops(), *slips_in_backward()]
