"""Name the slip behind a failure, by finding the one that would give the engine's wrong numbers.

Only what the engine does is looked at, so it may keep its graph in any way.
"""

from __future__ import annotations

import gc
import itertools
from collections.abc import Sequence
from random import Random
from textwrap import fill
from traceback import walk_tb
from typing import Any, NamedTuple

from ...core.source import is_users, last_line
from . import probes, searching
from .forms import Form, as_function
from .program import NAMES, Program, Step
from .replay import every_route, fits, fitting_order, links_of
from .trial import NoNode, Trial
from .watching import Endless, NoNumber, gradient

WIDTH = 96
_MOST_STEPS = 5  # in a program whose every order is tried
_CONTAINERS = (tuple, list, set, frozenset, dict)


class Slip(NamedTuple):
    kind: str
    method: str
    advice: str


def describe(trial: Trial, forms: Sequence[Form], varies: bool) -> str:
    """The slip, the advice, and the lines to paste, as three paragraphs."""
    program, name = trial.program, trial.engine.__name__
    lines = program.lines(name) + program.second_round(name) * trial.is_second_round
    if (line := trial.wrong_value) is not None and program.is_tame:
        slip, held, right = _wrong_value(trial, line), trial.values[line], program.values[line]
        lines[line + 1 :] = [f"print({NAMES[line]}.data)  # {held:.6g}, but should be {right:.6g}"]
    elif isinstance(trial.error, NoNumber):
        slip, line = _no_number(trial), len(trial.nodes)
        if line < len(program.values):
            lines[line + 1 :] = [f"print(type({NAMES[line]}.data))  # should be a number"]
        else:
            leaves = NAMES[: len(program.point)]
            lines += [f"print(type({x}.grad))  # should be a number" for x in leaves]
    elif trial.error:
        slip, line = _error(trial, trial.error), len(trial.nodes)
        if line < len(program.values):
            del lines[line + 1 :]
        if isinstance(trial.error, NoNode):
            lines.append(f"print({NAMES[line]})  # {trial.error}, but should be a {name}")
    elif (leaf := trial.node_as_grad) is not None:
        slip = _forgotten_data(trial, leaf)
        lines.append(f"print(type({NAMES[leaf]}.grad))  # {name}, but should be a number")
    else:
        slip, leaf = _wrong_gradient(trial, forms), trial.wrong_grad or 0
        held, right = trial.grads[leaf], round(program.gradient[leaf], 8) + 0.0
        lines.append(f"print({NAMES[leaf]}.grad)  # {held:.6g}, but should be {right:.6g}")
    advice = slip.advice.splitlines()
    if varies:
        advice.append(
            "The result differs between runs, as the order of a set does. If these lines come out "
            "right, run them again."
        )
    advice = [fill(text, WIDTH, break_long_words=False, break_on_hyphens=False) for text in advice]
    return "\n".join([f"{slip.kind} in {name}.{slip.method}", "", *advice, "", *lines])


def _method(program: Program, line: int) -> str:
    if line < len(program.point):
        return "__init__"
    return program.numbered[line].form.method if line in program.numbered else "backward"


def _no_number(trial: Trial) -> Slip:
    advice = (
        f"A node's data and grad must be numbers, but one is of type {trial.error}. Is a .data "
        f"missing? Wrap an operand only if it is not a {trial.engine.__name__} already."
    )
    return Slip("Not a number", _method(trial.program, len(trial.nodes)), advice)


def _forgotten_data(trial: Trial, leaf: int) -> Slip:
    form = next(step.form for step in trial.program.steps if leaf in step.operands)
    advice = (
        f"{form} makes {NAMES[leaf]}.grad a node, which breaks the first training step. A slope is "
        "made of numbers: write other.data, not other, and so for self and out.\nIf grads are "
        f"to be nodes, for higher derivatives, begin with self.grad = {trial.engine.__name__}(1.0)."
    )
    return Slip("Forgotten .data", form.method, advice)


def _error(trial: Trial, error: BaseException) -> Slip:
    method = _method(trial.program, len(trial.nodes))
    if method == "backward":
        method = probes.owner_of_closure(trial.engine, error) or method
    if isinstance(error, NoNode):
        advice = f"It gave {error}. Make a new node, and return out."
        return Slip("No node returned", method, advice)
    modules = [frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__)]
    place = f"\nIt was at {last_line(error)}" if any(map(is_users, modules)) else ""
    if isinstance(error, Endless):
        advice = (
            "The last line below does not finish. Does each turn of the loop get nearer its end?"
        )
        return Slip("Endless loop", method, advice + place)
    advice = f"The last line below raises {type(error).__name__}: {error}{place}"
    if "'NoneType' object is not callable" in str(error):
        advice += (
            "\nWrite out._backward = _backward with no brackets, and give a leaf a _backward that "
            "does nothing."
        )
    if f"for +=: 'float' and '{trial.engine.__name__}'" in str(error).replace("'int'", "'float'"):
        advice += "\nIs a .data missing? A slope is made of numbers, not of nodes."
    if "for +=: 'NoneType'" in str(error):
        advice += "\nStart a new node's grad at 0.0, not None, so that it can be added to."
    return Slip("Error", method, advice)


def _wrong_value(trial: Trial, line: int) -> Slip:
    program, method = trial.program, _method(trial.program, line)
    if line not in program.numbered:
        return Slip("Wrong value", method, "A new node's data must be the number that it is given.")
    form, point = program.numbered[line].form, program.pieces[line].point
    advice = f"{program.formula(line)} gives the wrong number, before any gradient is taken."
    left, *rest = form.template.split()
    if rest:
        turned = " ".join([*reversed(rest), left])
        value = Form(method, turned, as_function(turned)).value(*point)
        if trial.first_wrong([trial.values[line]], [value]) is None:
            names = [NAMES[j] for j in program.numbered[line].operands]
            advice += f" It is turned round: that is {turned.format(*names)}."
            if not left.startswith("{"):
                advice += f" In {method}(self, other), self is the operand on the right."
    return Slip("Wrong value", method, advice)


def _wrong_gradient(trial: Trial, forms: Sequence[Form]) -> Slip:
    program = trial.program
    if trial.is_second_round:
        advice = (
            "The first backward() is right, but the second, on a new graph, is not. Start each "
            "with an empty list and set: a global one, or a default argument, keeps the old nodes."
        )
        return Slip("Old graph kept", "backward", advice)
    if gradient(trial.engine(2.0)):
        return Slip("Wrong first grad", "__init__", "A new node's grad must start at 0.")
    for i, (form, operands) in program.numbered.items():
        if any(trial.nodes[j].data != trial.values[j] for j in operands):
            advice = f"{program.formula(i)} changes the data of its input. Make a new node instead."
            return Slip("Changed input", form.method, advice)
        if probes.sets_closure_of_input(trial.engine, program.pieces[i]):
            advice = (
                f"{form} replaces the _backward of its input. The closure belongs to the new "
                "node: write out._backward = _backward, not self._backward."
            )
            return Slip("Closure on the wrong node", form.method, advice)
    if program in program.pieces.values():
        return _of_one_step(trial, forms)
    # One point could fit a slip by chance.
    others = (Trial(trial.engine, p) for p in searching.elsewhere(program, Random(0)))
    trials = [trial, *itertools.islice((t for t in others if t.failed and not t.error), 4)]
    if len(program.steps) <= _MOST_STEPS and (slip := _of_an_op(trials) or _of_the_walk(trials)):
        return slip
    shares_no_node = sum(step.form.arity for step in program.steps) < len(program.values)
    if len(program.steps) == 2 and shares_no_node:
        inner = program.steps[0].form
        advice = (
            f"{inner} is right as the last step, but not with a step after it. Multiply the "
            "whole slope by out.grad, once. Are some brackets missing?"
        )
        return Slip("Forgotten out.grad", inner.method, advice)
    advice = (
        "Each op is right alone, but not in this program. Print each node's grad, from the last "
        "to the first, and find the first that is wrong."
    )
    return Slip("Wrong gradient", "backward", advice)


def _of_all_ops(tries: dict[Form, list[Trial]], trial: Trial) -> Slip | None:
    """A fault of backward() that shows with one step, and so with any op."""
    form = trial.program.steps[0].form
    others = [f for f in tries if f.method != form.method]
    everything = [t for some in tries.values() for t in some]
    if gradient(trial.nodes[-1]) != 1 and all(any(t.failed for t in tries[f]) for f in others):
        advice = "The result's own gradient is 1. Begin the walk with self.grad = 1."
        return Slip("No starting gradient", "backward", advice)
    # With two leaves there are three nodes, and so three turns of the loop.
    plain = [f for f in tries if f.arity == 2 and f.method in ("__mul__", "__add__")]
    if len(plain) == 2 and all(t.grads and _is_times(t, 3) for f in plain for t in tries[f]):
        advice = (
            "The result passes its gradient on once for each node in the graph. Is self written "
            "where the walk's own node is meant? Write topo.append(v) and node._backward(), not "
            "topo.append(self) or self._backward()."
        )
        return Slip("self for node", "backward", advice)
    if not others or form is not next(iter(tries)):
        return None
    peer = max(others, key=lambda f: f.arity)
    if all(_is_times(t, 2) for t in tries[form] + tries[peer]):
        return _visited_twice(NAMES[len(trial.program.point)])
    if not any(any(t.grads) for t in everything):
        advice = (
            "No op passes anything back. backward() must call each node's _backward(), and each "
            "op must set out._backward = _backward, which adds slope * out.grad to its inputs."
        )
        return Slip("Nothing passed back", "backward", advice)
    shared = Trial(trial.engine, Program((3.0,), (Step(form, (0,) * form.arity),)))
    if all(grad == 1 for t in [*everything, shared] for grad in t.grads):
        advice = "Every node's grad is set to 1. Only the result's starts at 1: set it once."
        return Slip("Wrong first grad", "backward", advice)
    return None


def _is_times(trial: Trial, factor: int) -> bool:
    """Whether the engine's grads are that multiple of the right ones."""
    return trial.first_wrong(trial.grads, [factor * s for s in trial.program.gradient]) is None


def _of_one_step(trial: Trial, forms: Sequence[Form]) -> Slip:
    leaf, form = trial.wrong_grad or 0, trial.program.steps[0].form
    if (read := probes.grad_that_is_read(trial, leaf)) is not None:
        fix = "write out.grad" if read == leaf else "write .data for a slope, and out.grad"
        advice = (
            f"What {form} adds to {NAMES[leaf]}.grad depends on {NAMES[read]}.grad. An op reads "
            f"no input's grad: {fix} for the gradient that arrives."
        )
        return Slip("Wrong grad read", form.method, advice)
    tries = {f: [Trial(trial.engine, p) for p in searching.alone(f, Random(0))] for f in forms}
    if slip := _of_all_ops(tries, trial):
        return slip
    if not any(t.grads[leaf] for t in tries[form] if t.grads):
        advice = (
            f"{form} never adds to {NAMES[leaf]}.grad. Does the op set out._backward = _backward? "
            f"Is {NAMES[leaf]} among the children, with a line of its own that adds to its grad?"
        )
        return Slip("Nothing passed back", form.method, advice)
    advice = (
        f"The value of {form} is right, but its slope for {NAMES[leaf]} is not the one that "
        "finite differences measure. Work that derivative out again."
    )
    return Slip("Wrong local derivative", form.method, advice)


def _of_an_op(trials: Sequence[Trial]) -> Slip | None:
    program, nodes = trials[0].program, trials[0].nodes
    for i, (form, operands) in program.numbered.items():
        for j in operands:
            is_missing = j in program.numbered and not _holds(nodes[i], nodes[j])
            if is_missing and fitting_order(trials, 0):
                advice = (
                    f"{NAMES[i]} = {program.formula(i)} does not list {NAMES[j]} among its "
                    f"children, so backward() never goes past {NAMES[j]}. Give the new node all "
                    "of its inputs."
                )
                return Slip("Missing child", form.method, advice)
    uses = [j for step in program.steps for j in set(step.operands) if j in program.numbered]
    if len(uses) > len(set(uses)):
        return None  # an op's slip would have shown without an inner node that two steps share
    ways = [links_of(program, reversed(program.numbered), way) for way in (1, -1)]
    for form in dict.fromkeys(step.form for step in program.steps):
        for places in [(0,), (1,), (0, 1)]:
            edges = {(form, k) for k in places}
            if all(fits(t, ways[0], unscaled=edges) for t in trials):
                advice = (
                    f"{form} passes back its local slope alone, which is right only for the last "
                    "step of a program. By the chain rule, multiply the slope by out.grad."
                )
                return Slip("Forgotten out.grad", form.method, advice)
            if all(any(fits(t, links, overwriting=edges) for links in ways) for t in trials):
                advice = (
                    f"{form} overwrites the grad of an input. A node that is used more than once "
                    "gets a share from each use, so add to its grad: write += and not =."
                )
                return Slip("= for +=", form.method, advice)
    return None


def _of_the_walk(trials: Sequence[Trial]) -> Slip | None:
    program, engine = trials[0].program, trials[0].engine
    if order := fitting_order(trials, 0):
        early = next(
            j for k, i in enumerate(order) for j in program.numbered[i].operands if j in order[:k]
        )
        advice = (
            f"{NAMES[early]} passes its gradient on before all of it has arrived, or never does. "
            "A node must wait for every node that uses it: list each node after its children (a "
            "topological order), and go through that list in reverse."
        )
        if engine(2.0) == engine(2.0):
            advice += "\nYour __eq__ makes nodes with equal data count as one in a set or a list."
        return Slip("Bad order", "backward", advice)
    if order := fitting_order(trials, 1) or fitting_order(trials, 2):
        return _visited_twice(NAMES[max(order, key=order.count)])
    routes = [list(every_route(program, len(program.values) - 1, way)) for way in (1, -1)]
    if all(any(fits(t, links) for links in routes) for t in trials):
        return _visited_twice(NAMES[max(routes[0], key=routes[0].count)[0]])
    return None


def _visited_twice(name: str) -> Slip:
    advice = (
        f"{name} passes its gradient on more than once, so some of it is counted twice. Keep a set "
        "of the nodes that were visited, and let each take one step, when its gradient is complete."
    )
    return Slip("Node visited twice", "backward", advice)


def _holds(node: Any, child: Any) -> bool:
    """Whether a walk could get from the node to the child. A closure's variables do not count."""
    found = {id(node): node}
    waiting = [node]
    for holder in waiting:
        for x in gc.get_referents(holder):
            if id(x) not in found and isinstance(x, (*_CONTAINERS, type(node), type(child))):
                found[id(x)] = x
                waiting.append(x)
    return id(child) in found
