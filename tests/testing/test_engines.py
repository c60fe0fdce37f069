"""`check_engine` passes right engines, and names the slip in wrong ones."""

import os
import re
import subprocess
import sys
import threading

import pytest

from benchmarks.learners_engines import (
    COMPOSED,
    DEPTH_FIRST,
    HEAD,
    PAIRS,
    PLAIN,
    RIGHT,
    WRONG,
    build,
    op,
    source,
    swap,
)
from micrograd import Value
from micrograd.testing import GradientError, check_engine, marking

EVERY = 1 if os.environ.get("MICROGRAD_FULL_TESTS") == "1" else 5


def failure(text, **options):
    """The three paragraphs of the message: the slip, the advice and the lines to paste."""
    with pytest.raises(GradientError) as caught:
        check_engine(build(text), **options)
    headline, advice, lines = str(caught.value).split("\n\n")
    return headline, " ".join(advice.split()), lines


def paste(lines, text):
    exec(lines, {"Value": build(text)})


@pytest.mark.parametrize(("seed", "design"), list(enumerate(RIGHT)))
@pytest.mark.long
def test_a_right_engine_passes(seed, design):
    assert check_engine(build(RIGHT[design]), seed=seed).programs > 100


def test_our_own_engine_passes():
    report = check_engine(Value)
    assert {"a ** b", "2 ** a", "abs(a)", "a.acos()"} <= set(report.checked) and not report.notes


@pytest.mark.parametrize(
    ("text", "expected"), [pytest.param(t, e, id=n) for n, t, e in WRONG[::EVERY]]
)
@pytest.mark.long
def test_a_slip_is_named_and_the_pasted_lines_show_it(text, expected, capsys):
    headline, advice, lines = failure(text)
    assert headline == expected
    assert len(lines.splitlines()) <= 12
    if headline.startswith("Error"):
        with pytest.raises(Exception, match=re.escape(advice.split(": ")[1].split(" It was")[0])):
            paste(lines, text)
    elif headline.startswith("No node"):
        paste(lines, text)
        assert "Value" not in capsys.readouterr().out
    elif not headline.startswith("Endless"):
        held, right = map(float, re.search(r"# (\S+), but should be (\S+)", lines).groups())
        paste(lines, PLAIN)
        assert float(capsys.readouterr().out) == pytest.approx(right, rel=1e-5, abs=1e-8)
        for _ in range(50):
            paste(lines, text)
        shown = [float(x) for x in capsys.readouterr().out.split()]
        is_wrong = [x != pytest.approx(right, rel=1e-5) for x in shown]
        assert any(is_wrong) if "differs between runs" in advice else all(is_wrong)
        assert "differs between runs" in advice or shown[0] == pytest.approx(held, rel=1e-5)


def test_a_failure_is_as_short_as_can_be():
    assert failure(swap(PLAIN, "+=", "="))[2].splitlines() == [
        "a = Value(2.0)",
        "b = a * a",
        "b.backward()",
        "print(a.grad)  # 2, but should be 4",
    ]


def test_an_operator_that_is_turned_round_is_told_so():
    headline, advice, lines = failure(swap(PLAIN, "Value(other) - self", "self - other"))
    assert headline == "Wrong value in Value.__rsub__" and "turned round: that is a - 2" in advice
    assert lines.endswith("b = 2 - a\nprint(b.data)  # 1, but should be -1")
    assert "turned" not in failure(swap(PLAIN, "Value(other) - self", "self + other"))[1]


RESEEDING = """
    def backward(self):
        self.grad = 1
        self._backward()
        for child in self._prev:
            child.backward()
"""
SLIPS = {
    "grad starts as None": (swap(PLAIN, "= data, 0", "= data, None"), "at 0.0, not None"),
    "self takes every step": (swap(PLAIN, "node._backward()", "self._backward()"), "self for node"),
    "self is listed": (swap(PLAIN, "order.append(node)", "order.append(self)"), "self for node"),
    "closure on self": (
        swap(PLAIN, "out._backward = step", "self._backward = step"),
        "Closure on the wrong node in Value.__mul__",
    ),
    "grad for data": (
        swap(PLAIN, "(other.data) *", "(other.grad) *"),
        "Wrong grad read.*on b.grad",
    ),
    "own grad": (swap(PLAIN, "* out.grad", "* self.grad"), "Wrong grad read.*write out.grad"),
    "a closure raises": (swap(PLAIN, "out.data**2", "out.data^2"), "Error in Value.tanh"),
    "grad starts at 1": (
        swap(PLAIN, "= data, 0", "= data, 1"),
        "Wrong first grad in Value.__init__",
    ),
    "data is cut to an int": (
        swap(PLAIN, "= data, 0", "= int(data), 0"),
        "Wrong value in Value.__init__",
    ),
    "no children kept": (swap(PLAIN, "tuple(children)", "()"), "Missing child in Value.__mul__"),
    "closure called": (swap(PLAIN, "_backward = step", "_backward = step()"), "with no brackets"),
    "leaf without a closure": (
        swap(PLAIN, "lambda: None", "None"),
        "a _backward that does nothing",
    ),
    "changes its input": (
        swap(COMPOSED, "return self * -1", "self.data = -self.data; return self"),
        "Changed input in Value.__neg__",
    ),
    "leaves the graph": (
        swap(COMPOSED, "return self * -1", "return Value(-self.data)"),
        "Nothing passed back in Value.__neg__",
    ),
    "calls itself": (
        swap(PLAIN, "Value(other) - self", "other - self"),
        "__rsub__.*RecursionError",
    ),
    "relu the wrong way": (swap(PLAIN, "(self.data > 0)", "(self.data < 0)"), "Wrong local.*relu"),
    "relu always open": (swap(PLAIN, "(self.data > 0)", "(out.data >= 0)"), "Wrong local.*relu"),
    "right only for squares": (swap(PLAIN, "** (n - 1)", ""), "Wrong local.*__pow__"),
    "a typo for constants": (
        swap(PLAIN, "other = Value(other)", "other = Vaule(other)"),
        "NameError",
    ),
    "always outside its domain": (swap(PLAIN, "log(self.data)", "log(-9)"), "Error in Value.log"),
    "a power that never works": (swap(PLAIN, "self.data ** n", "self.dat ** n"), "Error.*__pow__"),
    "an op that hangs": (
        swap(PLAIN, "def exp(self):\n", "def exp(self):\n        while True: pass\n"),
        "Endless loop in Value.exp",
    ),
    "equal nodes are one": (
        PLAIN + "    def __eq__(self, o): return self.data == o.data\n"
        "    def __hash__(self): return hash(self.data)\n",
        "Bad order.*__eq__",
    ),
    "recursion passes the total on": (
        swap(source(head=PAIRS), "share * slope", "self.grad * slope"),
        "Node visited twice",
    ),
    "recursion forgets the share": (
        swap(source(head=PAIRS), "share * slope", "slope"),
        "Forgotten out.grad",
    ),
    "recursion starts again from 1": (
        source(head=HEAD + RESEEDING),
        "Wrong first grad in Value.backward",
    ),
    "* has the slopes of +": (
        swap(swap(RIGHT["+ and * of nodes only"], "(other.data)", "1"), "(self.data)", "1"),
        "Wrong local derivative in Value.__mul__",
    ),
    "brackets missing": (
        swap(PLAIN, "(1 - out.data**2)", "1 - out.data**2"),
        "Forgotten out.grad in Value.tanh",
    ),
    "listed once for each child": (
        swap(PLAIN, "order.append(node)", "    order.append(node)"),
        "Node visited twice",
    ),
    "a child without its comma": (swap(PLAIN, "[self])", "(self))"), "not iterable"),
    "recursion overwrites": (swap(source(head=PAIRS), "+= share", "= share"), r"= for \+="),
}


@pytest.mark.parametrize("name", SLIPS)
@pytest.mark.long
def test_other_slips(name):
    text, expected = SLIPS[name]
    assert re.search(expected, " ".join(failure(text)))


def test_a_walk_that_remembers_the_last_graph_fails_in_the_second_round(capsys):
    text = swap(PLAIN, "self):\n        order, seen = [], set()", "self, order=[], seen=set()):")
    headline, _, lines = failure(text)
    assert headline == "Old graph kept in Value.backward" and lines.endswith("4, but should be 2")
    paste(lines, text)
    assert capsys.readouterr().out == "4.0\n"


def test_an_error_names_the_engines_line():
    _, advice, _ = failure(swap(PLAIN, "visit(child)", "visit(chlid)"))
    assert f"line {PLAIN.splitlines().index('                    visit(child)') + 1}" in advice


def test_the_report_says_what_was_left_out():
    report = check_engine(build(RIGHT["+ and * of nodes only"] + "    def tahn(self): 1 / 0\n"))
    assert report.checked == ["a * b", "a + b"]
    assert repr(report).endswith("Checked: a * b, a + b\nNot checked: a * 3, a + 3, a.tahn")
    stub = source(["__add__"], {}) + "    def exp(self): raise NotImplementedError\n"
    assert check_engine(build(stub)).unchecked == ["a.exp()"]


def test_the_report_notes_a_narrow_domain_and_exponential_time():
    assert "AssertionError" in repr(check_engine(build(RIGHT["asserts"])))
    assert "every route" in check_engine(build(RIGHT["recursive, by every route"])).notes[0]


NO_DATA = swap(PLAIN, "(other.data) * out.grad", "other * out.grad")


def test_a_grad_may_be_a_node_only_on_purpose(capsys):
    headline, _, lines = failure(NO_DATA)
    assert headline == "Forgotten .data in Value.__mul__"
    paste(lines, NO_DATA)
    assert "Value" in capsys.readouterr().out
    products = swap(
        source(["__add__", "__mul__"], {}) + "    __radd__, __rmul__ = __add__, __mul__\n",
        "(other.data)",
        "other",
    )
    with marking():
        check_engine(build(swap(products, "self.grad = 1", "self.grad = Value(1.0)")))
    assert capsys.readouterr().out.startswith("Right.\nGrads are nodes")


def test_a_node_in_a_node_is_not_said_to_raise(capsys):
    text = swap(PLAIN, "if not isinstance(other, Value): other", "other")
    headline, advice, lines = failure(text)
    assert headline == "Not a number in Value.__mul__" and "raises" not in advice
    paste(lines, text)
    assert "Value" in capsys.readouterr().out


def test_division_under_its_old_name_is_reported():
    report = check_engine(build(RIGHT["+ only"] + "    def __div__(self, other): pass\n"))
    assert report.unchecked == ["a.__div__"] and "__truediv__" in report.notes[0]


def test_a_method_of_ones_own_is_held_to_its_own_values():
    cube = op("exp").replace("math.exp(self.data)", "self.data ** 3")
    wrong = source(["__mul__"], {}) + cube.replace("def exp", "def cube")
    right = swap(wrong, "(out.data)", "(3 * self.data ** 2)")
    assert check_engine(build(wrong)).unchecked == ["a.cube"]
    assert failure(wrong, methods=["cube"])[0] == "Wrong local derivative in Value.cube"
    assert "a.cube()" in check_engine(build(right), methods=["cube"]).checked
    assert failure(wrong.replace("cube", "gelu"))[0] == "Wrong local derivative in Value.gelu"


def test_sinc_may_lack_numpys_pi():
    sinc = swap(op("exp"), "math.exp(self.data)", "math.sin(self.data) / self.data")
    sinc = swap(sinc, "(out.data)", "(math.cos(self.data) - out.data) / self.data")
    engine = build(source(["__mul__"], {}) + swap(sinc, "def exp", "def sinc"))
    assert "a.sinc()" in check_engine(engine).checked


def test_it_is_quiet_works_in_a_thread_and_gives_a_debugger_back(capsys):
    chatty = build(swap(RIGHT["+ only"], "self.grad = 1", "self.grad = 1; print('here')"))
    seen = []

    def debugger(*_):
        return None

    def work():
        sys.settrace(debugger)
        seen.extend([check_engine(chatty).checked, sys.gettrace()])

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert seen == [["a + b", "a + 3"], debugger] and capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("engine", "options", "error", "message"),
    [
        (Value(1.0), {}, TypeError, "takes a class"),
        (float, {}, TypeError, "no data and no grad and no backward"),
        (build(HEAD), {}, TypeError, "has no backward"),
        (build(HEAD + DEPTH_FIRST), {}, TypeError, "no operator or method"),
        (
            build(swap(PLAIN, "children=()", "children")),
            {},
            TypeError,
            "must make a node.*children",
        ),
        (build(PLAIN), {"methods": ["cube"]}, ValueError, "methods names 'cube'"),
    ],
)
def test_bad_input(engine, options, error, message):
    with pytest.raises(error, match=message):
        check_engine(engine, **options)


def test_the_base_install_is_enough():
    script = f"""
import sys
sys.modules["numpy"] = sys.modules["hypothesis"] = None
from micrograd.testing import check_engine
{RIGHT["+ only"]}
print(check_engine(Value).checked)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).startswith(b"['a + b'")
