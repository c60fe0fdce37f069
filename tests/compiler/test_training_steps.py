"""Steps that call `backward()` and set `.data` and `.grad`, compiled as they stand."""

import copy
import itertools
import pickle
import random
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import micrograd
from micrograd import TraceError, Value, compile, grad, nn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 2)).tolist()
Y = [1.0 if a * b > 0 else -1.0 for a, b in X]


def values(count, spread=0.3):
    return [Value(random.gauss(0, spread)) for _ in range(count)]


def state(weights):
    return [w.data for w in weights] + [w.grad for w in weights]


def hinge():
    model = nn.MLP(2, [8, 8, 1])

    def step(rate):
        scores = [model(x) for x in X]
        loss = sum((1 - y * score).relu() for y, score in zip(Y, scores, strict=True)) / len(X)
        loss += 1e-4 * sum(p * p for p in model.parameters())
        right = sum((score.data > 0) == (y > 0) for y, score in zip(Y, scores, strict=True))
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= rate * p.grad
        return loss.data, right / len(X)

    return step, model.parameters()


def language():
    tables = [[values(16) for _ in range(rows)] for rows in (27, 16, 27)]
    weights = [w for table in tables for row in table for w in row]
    squares = [Value(0.0) for _ in weights]

    def linear(table, x):
        return [sum(w * v for w, v in zip(row, x, strict=True)) for row in table]

    def step(rate):
        tokens, hidden, loss = [int(1000 * rate) % 27, 3, int(700 * rate) % 27], [0.0] * 16, 0.0
        for token, following in zip(tokens, tokens[1:], strict=False):  # noqa: RUF007
            sums = zip(tables[0][token], linear(tables[1], hidden), strict=True)
            logits = linear(tables[2], hidden := [(a + b).tanh() for a, b in sums])
            top = max(v.data for v in logits)
            exps = [(v - top).exp() for v in logits]
            loss -= (exps[following] / sum(exps)).log()
        loss.backward()
        for w, square in zip(weights, squares, strict=True):
            slope = max(-0.1, min(0.1, w.grad))
            square.data = 0.99 * square.data + 0.01 * slope**2
            w.data -= 0.01 * rate * slope / (square.data**0.5 + 1e-8)
            w.grad = 0
        return loss.data

    return step, weights + squares


def step_of(body, count=3):
    """A maker of steps from `body(weights, rate)`."""

    def make():
        weights = values(count)
        return (lambda rate: body(weights, rate)), weights

    make.__name__ = body.__name__
    return make


def bowl(ws):
    return sum((w - 0.01 * i) * (w * ws[0]).sin() for i, w in enumerate(ws))


def accumulating(ws, rate):
    (bowl(ws) * rate).backward()
    ws[1].backward()
    return ws[0].grad


def twice_in_one_call(ws, rate):
    for _ in range(2):
        (loss := bowl(ws)).backward()
        for w in ws:
            w.data, w.grad = w.data - rate * w.grad, 0.5 * w.grad
    return loss.data, bowl(ws).data, ws[0]


def under_branches(ws, rate):
    if (loss := bowl(ws)).data > 0 or rate > 0.05:
        loss.backward()
    for w in ws:
        if abs(w.grad) > 0.1:
            w.grad *= 0.5
            continue
        w.data -= rate * w.grad
    if ws[0].data > 0.1:
        return 1.0
    ws[0].data += 0.03
    return ws[0].data


def swapping(ws, rate):
    ws[0].data, ws[1].data = ws[1].data + rate, ws[0].data
    return (ws[0] * ws[1]).data


def with_leaves_of_its_own(ws, rate):
    x, bias = Value(rate), Value(1.0)
    inner = (x * ws[0] + bias).tanh()
    (loss := inner * inner * ws[1]).backward()
    bias.data -= bias.grad
    ws[2].data = bias.data if bias.data > 1 else -bias.data
    return x.grad, inner.grad, loss.grad


def by_a_computed_index(ws, rate):
    chosen = [ws[int(100 * rate) % 3], ws[int(70 * rate) % 3]]
    (chosen[0] * chosen[1]).sin().backward()
    for w in chosen:
        w.data -= rate * w.grad
        w.grad = 0
    return chosen[0].data


def with_copies(ws, rate):
    shallow, deep = copy.copy(ws[0]), copy.deepcopy(ws[1] * rate)
    (shallow * deep * ws[2]).backward()
    return shallow.grad


def by_identity(ws, rate):
    ws[1].data = ws[0].data if rate > 0 else 0
    for w in reversed(ws):
        if w is not ws[2] and w != ws[0] and w not in ws[:1]:
            w.data += rate
    return 0


def by_grad(ws, rate):
    for w, slope in zip(ws, grad(bowl)([w.data for w in ws]), strict=True):
        w.data -= rate * slope
    return 0.0


def past_a_while(ws, rate):
    x = 1 + ws[0] ** 2
    while x < 50 + 1000 * rate:
        x = x * (1.5 + ws[1] ** 2)
    x.log().backward()
    for w in ws:
        w.data, w.grad = w.data - 0.01 * w.grad, 0
    while x > 1:
        x = x / (2 + ws[0] ** 2)
    return x.data


def heavy(w, rate):
    return rate * w.grad / (1 + w.grad**2 + w.data**2) ** 0.5 + 0.001 * w.data


def two_long_updates(ws, rate):
    bowl(ws).backward()
    for w in ws:
        w.grad = heavy(w, 1.0)
    for i in range(len(ws)):
        if ws[i].grad > 0:
            ws[i].data -= heavy(ws[i], rate)
    return (ws[5] * ws[-1]).data


def an_update_before_backward(ws, rate):
    for w in ws:
        w.data -= heavy(w, rate)
    bowl(ws).backward()
    return 0.0


def by_rows(ws, rate):
    bowl(ws).backward()
    for row in [ws[i : i + 10] for i in range(0, len(ws), 10)]:
        for w in row:
            w.data, w.grad = w.data - heavy(w, rate), 0
    return 0.0


def with_repeats(ws, rate):
    bowl(ws).backward()
    for w in [*ws, *ws[50:]]:
        w.data -= heavy(w, rate)
    return 0.0


def from_a_neighbour(ws, rate):
    for i in range(1, len(ws)):
        ws[i].data = heavy(ws[i], rate) + 0.5 * ws[i - 1].data
    return 0.0


def by_arithmetic_on_weights(ws, rate):
    before = ws[0]
    for w in ws:
        w.data = heavy(w, rate) + (0.5 * before + 0.1 * ws[100]).data
        before = w
    return 0.0


def by_overlapping_lists(ws, rate):
    for a, b in zip(ws[1:], ws, strict=False):
        a.data = heavy(a, rate) + 0.5 * b.data
    return 0.0


def with_an_optimiser(count, kind, lr):
    def make():
        ws, copies = values(count), values(2)
        optimizer, other = kind(ws, lr=lr), nn.SGD(copies, lr=0.1, momentum=0.5)

        def step(rate):
            optimizer.zero_grad()
            bowl(ws).backward()
            ws[0].grad *= min(1, (optimizer.steps + 1) / 5)
            if optimizer.steps % 3 != 2:
                other.lr = rate
            optimizer.step()
            for _ in range(2 if count == 5 else 0):
                ((copies[0] - ws[0]) ** 2).backward()
                other.step()
            return optimizer.steps, other.lr

        return step, ws + copies

    make.__name__ = f"{kind.__name__} on {count}"
    return make


def with_a_target_network():
    model, target = nn.MLP(2, [3, 1]), nn.MLP(2, [3, 1])

    def step(rate):
        ((model(X[0]) - target(X[1]).data - 1) ** 2).backward()
        for p in model.parameters():
            p.data, p.grad = p.data - rate * p.grad, 0
        if int(100 * rate) % 2:
            target.load_state_dict(model.state_dict())
        return 0

    return step, model.parameters() + target.parameters()


SHORT = [accumulating, twice_in_one_call, under_branches, swapping, with_leaves_of_its_own]
LONG = [two_long_updates, an_update_before_backward, by_rows, with_repeats, from_a_neighbour]
MAKERS = [
    hinge,
    language,
    *map(step_of, [*SHORT, with_copies, by_identity, by_a_computed_index, by_grad, past_a_while]),
]
MAKERS += [step_of(f, 900) for f in (*LONG, by_arithmetic_on_weights, by_overlapping_lists)]
MAKERS += [
    with_an_optimiser(5, nn.SGD, 0.1),
    with_an_optimiser(900, nn.Adam, lambda t: 0.1 / (t + 1)),
]
MAKERS.append(with_a_target_network)


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
@pytest.mark.long
def test_a_compiled_step_gives_the_eager_weights(make):
    random.seed(1)
    eager, theirs = make()
    random.seed(1)
    step, ours = make()
    before = state(ours)
    program = compile(step, 0.5)
    assert state(ours) == before
    for rate in np.linspace(0.1, 0.01, 12).tolist():
        np.testing.assert_allclose(program(rate), micrograd.plain(eager(rate)), 1e-9, 1e-12)
        theirs[1].data = ours[1].data = theirs[1].data + 0.01
        theirs[2].grad = ours[2].grad = 0.25
    np.testing.assert_allclose(state(ours), state(theirs), 1e-9, 1e-12)


def test_a_long_update_is_traced_once_for_all_weights():
    step, weights = language()
    graph = compile(step, 0.5)._code.graph
    assert sum(graph.ops[node] == "sqrt" for node in graph.order) < len(weights) / 100


@pytest.mark.parametrize("count", [3, 900])
def test_a_step_that_fails_changes_nothing(count):
    ws = values(count)

    def step(rate):
        bowl(ws).backward()
        for w in ws:
            w.data -= heavy(w, rate)
        assert rate < 1, "too fast"

    program, before = compile(step, 0.5), state(ws)
    with pytest.raises(AssertionError, match="too fast"):
        program(2.0)
    assert state(ws) == before


def test_a_step_may_return_nothing():
    w = Value(1.0)

    def step(rate):
        w.data -= rate

    assert compile(step, 0.5)(0.25) is None
    assert w.data == 0.75


@pytest.mark.parametrize("count", [3, 200])
def test_an_interrupted_step_changes_all_of_its_values_or_none(count):
    ws = [Value(0.0) for _ in range(count)]

    def step():
        for w in ws:
            w.data += 1
            w.grad += 1
        return 0

    program, outcomes = compile(step), set()
    for moment in range(1, 60):
        lines, start = iter(range(moment, -1, -1)), ws[0].data

        def interrupt(frame, event, _, lines=lines):
            if event == "line" and next(lines, None) == 0:
                raise KeyboardInterrupt
            return interrupt

        sys.settrace(interrupt)
        try:
            program()
        except KeyboardInterrupt:
            outcomes.add(ws[0].data - start)
        finally:
            sys.settrace(None)
        assert len(set(state(ws))) == 1
    assert 0 in outcomes


def test_a_step_can_be_called_by_another_and_pickled():
    (eager, theirs), (step, ours) = [random.seed(0) or hinge() for _ in range(2)]
    program = compile(step, 0.1)
    compile(lambda rate: [program(rate), program(rate / 2)], 0.1)(0.2)
    eager(0.2), eager(0.1)
    np.testing.assert_allclose(state(ours), state(theirs), 1e-9, 1e-12)
    twin, copies = pickle.loads(pickle.dumps((program, ours)))
    twin(0.1), eager(0.1)
    np.testing.assert_allclose(state(copies), state(theirs), 1e-9, 1e-12)


def stale(ws, rate):
    loss = bowl(ws)
    ws[0].data = rate
    loss.backward()


def picked(ws, rate):
    max(ws).data = rate


def picked_before(ws, rate):
    w = ws[int(rate)]
    ws[0].data = rate
    return (2 * w).data


def in_a_while(ws, rate):
    while ws[0].data < rate:
        ws[0].data += 1


def inside_grad(ws, rate):
    return grad(lambda x: swapping(ws, x))(rate)


def by_hand(ws, rate):
    loss = bowl(ws)
    loss.grad = 1.0
    loss._backward()


def of_an_inner_node_after_the_update(ws, rate):
    inner = ws[0] * rate
    (inner * ws[1]).backward()
    ws[1].data = rate
    return inner.grad


def of_an_argument(ws, rate):
    (rate * ws[0]).backward()
    return rate.grad


def with_state_that_it_makes(ws, rate):
    if len(ws) == 3:
        ws.append(Value(0.0))
    ws[3].data += rate


SCALED = Value(2.0) * 0.1


def through_an_old_graph(ws, rate):
    (SCALED * rate).backward()


def counting(ws, rate, steps=[0]):  # noqa: B006
    steps[0] += 1
    ws[0].data -= rate / steps[0]


def counting_to_eight(ws, rate, steps={"taken": 0}):  # noqa: B006
    bowl(ws).backward()
    steps["taken"] += 1
    if steps["taken"] % 8 == 0:
        ws[0].data -= rate * ws[0].grad


def counting_by_length(ws, rate, log=[]):  # noqa: B006
    log.append("a step")
    ws[0].data -= rate if len(log) < 20 else 0


TAKEN = 0


def counting_globally(ws, rate):
    global TAKEN
    TAKEN += 1
    ws[0].data -= rate if TAKEN < 20 else 0


def with_plain_momentum(ws, rate, speeds=[0.0]):  # noqa: B006
    speeds[0] = 0.9 * speeds[0] + ws[0].grad
    ws[0].data -= rate * speeds[0]


def with_momentum_on_a_weight(ws, rate):
    ws[0].speed = 0.9 * getattr(ws[0], "speed", 0.0) + ws[0].grad
    ws[0].data -= rate * ws[0].speed


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (stale, "set after it was used"),
        (picked, "picked from others"),
        (picked_before, "used after its .data is set"),
        (in_a_while, "Compile one turn"),
        (inside_grad, "inside grad"),
        (by_hand, "computed or picked"),
        (of_an_inner_node_after_the_update, "after an update"),
        (of_an_argument, "micrograd.grad"),
        (through_an_old_graph, "built outside"),
        (counting, r"(?s)counter.*steps\[0\] \+= 1"),
        (counting_to_eight, r"(?s)counter.*steps\["),
        (counting_by_length, "counter"),
        (counting_globally, "counter"),
        (with_plain_momentum, r"(?s)momentum.*speeds\[0\] =.*\.data"),
        (with_momentum_on_a_weight, r"(?s)momentum.*\.speed ="),
        (with_state_that_it_makes, "outlives the call"),
    ],
)
def test_what_a_program_cannot_repeat_is_refused_with_the_line(body, words):
    step, ws = step_of(body)()
    before = state(ws)
    with pytest.raises(TraceError, match=words) as caught:
        compile(step, 0.5)
    assert "test_training_steps.py" in str(caught.value)
    assert state(ws[:3]) == before


def test_a_count_that_nothing_reads_is_no_obstacle():
    calls = [0]

    def f(x):
        calls[0] += 1
        return 2 * x

    assert compile(f, 1.0)(4.0) == 8
    assert type(calls[0]) is int


def test_a_count_that_matters_only_later_is_refused_in_any_function():
    calls = 0

    def f(x):
        nonlocal calls
        calls += 1
        return x if calls < 20 else 2 * x

    with pytest.raises(TraceError, match="counter"):
        compile(grad(f), 1.0)
    assert calls == 0


@pytest.mark.parametrize("kept", [[0.5], {0: 0.5}, np.array([0.5], dtype=object)])
@pytest.mark.parametrize("share", [0, 0.9])
@pytest.mark.long
def test_a_refusal_leaves_the_callers_numbers_as_they_were(kept, share):
    w = Value(1.0)

    def step():
        kept[0] = w.data + share * kept[0] if share else w.data
        return 0

    with pytest.raises(TraceError, match=r"kept\[0\] ="):
        compile(step)
    assert type(kept[0]) is float


@pytest.mark.parametrize("impure", [random.random, itertools.count(1).__next__, [3, 2, 1].pop])
def test_a_step_that_has_passed_once_is_still_watched_at_another_length(impure):
    w = Value(1.0)

    def step(xs):
        (w * sum(xs) * (impure() if len(xs) > 2 else 1)).backward()

    compile(step, [1.0])([2.0])
    compile(step, [1.0, 1.0])([2.0, 3.0])
    assert w.grad == 7
    with pytest.raises(TraceError):
        compile(step, [1.0, 1.0, 1.0])


def counters():
    ticks, array, series = itertools.count(1), np.zeros(1), pd.Series({"n": 0})

    def by_iterator():
        return next(ticks)

    def by_slice():
        return sum(itertools.islice(ticks, 1))

    def by_array():
        array[0] += 1
        return array[0]

    def by_series():
        series["n"] += 1
        return series["n"]

    def by_attribute():
        by_attribute.n += 1
        return by_attribute.n

    by_attribute.n = 0
    return by_iterator, by_slice, by_array, by_series, by_attribute


@pytest.mark.parametrize("count", counters())
def test_a_count_is_refused_wherever_it_is_kept(count):
    with pytest.raises(TraceError, match=r"(?s)counter.*(ticks|\+= 1)"):
        compile(lambda x: x if count() < 100 else 0.0, 1.0)


def test_iterators_and_tables_of_the_functions_own_are_no_counters():
    def f(x):
        numbers, series = (k for k in (2, 3)), pd.Series({"n": 0})
        series["n"] += next(numbers)
        return x * series["n"] * sum(itertools.islice(numbers, 1))

    assert compile(f, 1.0)(5.0) == 30


def test_a_step_that_sets_a_momentum_is_refused_and_leaves_it_alone():
    optimizer = nn.SGD([Value(1.0)], lr=0.1, momentum=0.5)

    def step():
        optimizer.momentum = min(0.9, optimizer.steps / 50)
        optimizer.step()

    with pytest.raises(TraceError, match=r"(?s)optimizer\.momentum =.*between calls"):
        compile(step)
    assert optimizer.momentum == 0.5


def test_map_refuses_a_step():
    step, _ = step_of(swapping)()
    with pytest.raises(TraceError, match="each row"):
        compile(step, 0.5).map([0.1, 0.2])


def test_another_thread_trains_as_usual_while_a_step_is_compiled():
    w, other = Value(1.0), Value(3.0)

    def step(rate):
        thread = threading.Thread(target=lambda: (other * other).backward())
        thread.start(), thread.join()
        w.data -= rate
        return 0

    compile(step, 0.5)
    assert (w.data, other.grad % 6, other.grad > 0) == (1, 0, True)
