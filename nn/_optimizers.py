"""Rules that turn gradients into changes of weights.

Each rule is a formula for one weight. `step` runs it on floats; compiled training traces it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from micrograd import Value, sqrt
from micrograd.core import graph, scope
from micrograd.core.reals import real

from ._module import Module, assign

# update(weight, gradient, *memory) -> (new weight, *new memory)
Update = Callable[..., tuple[Any, ...]]
Rate = float | Callable[[int], float]
"""A learning rate, or a schedule: a function of the number of steps taken so far."""


class Place(NamedTuple):
    """Where `fit` has got to with an optimiser, so that its next call carries on from there."""

    key: int | None  # of the shuffling and the dropping, once either has needed one
    epoch: int
    step: int  # within that epoch
    rows: int
    batch_size: int
    exact: bool = False  # once a nan has made native code keep every gate. That rounds differently.


class Best(NamedTuple):
    """The epoch with the lowest validation loss, in a run with `patience` that is not over."""

    checksum: int
    loss: float
    waited: int  # epochs since
    weights: Sequence[Value]
    numbers: Sequence[float]  # that those held then
    latest: Sequence[float] | None = None  # and when `fit` ended. None while it runs.


def _traceable(name: str, index: int) -> Any:
    """An attribute that, inside `compile`, stands for whatever it holds at each call."""

    def is_traced(self: Optimizer) -> bool:
        return bool((trace := scope.tracing()) and trace.plan.is_program and name in vars(self))

    def get(self: Optimizer) -> Any:
        if not is_traced(self) or callable(vars(self)[name]):
            return vars(self)[name]
        trace = scope.tracing()
        number = trace.effects.state(self)[index]
        trace.recorder.declare(number, (0, 2**40) if name == "steps" else None)
        return number

    def set(self: Optimizer, number: Any) -> None:
        if not is_traced(self):
            vars(self)[name] = number
        elif callable(number) or callable(vars(self)["lr"]):
            scope.tracing().refuse(f"this sets {name} beside a schedule", "Do that between calls.")
        else:
            scope.tracing().acting(f"sets {name}").set_state(self, index, [number])

    return property(get, set)


class Optimizer:
    """What `SGD` and `Adam` share: the weights, a memory for each, and the count of steps."""

    SETTINGS: tuple[str, ...]
    MEMORIES: tuple[str, ...]
    _place: Place | None = None
    _best: Best | None = None
    steps, lr = _traceable("steps", 0), _traceable("lr", 1)

    def __init__(self, params: Iterable[Value], lr: Rate) -> None:
        if isinstance(params, Module) or not isinstance(params, Iterable):
            raise TypeError("An optimiser takes a list of weights: pass model.parameters()")
        given = list(params)
        for i, p in enumerate(given):
            if not isinstance(p, Value) or graph.operation(p) is not None:
                raise TypeError(f"Weight {i} must be a leaf, made by Value(number), not {p!r:.60}")
        if not given:
            raise ValueError("The optimiser got no weights. Keep them in the module's attributes.")
        self.params = graph.distinct(given)
        self.lr = lr
        self.steps = 0
        self.memory: list[Sequence[float]] = [[0.0] * len(self.params) for _ in self.MEMORIES]

    def __setattr__(self, name: str, value: Any) -> None:
        trace = scope.tracing()
        if trace and name in self.SETTINGS[1:] and name in vars(self):
            trace.refuse(f"this sets an optimiser's {name}", "Set it between calls.")
        super().__setattr__(name, value)

    def zero_grad(self) -> None:
        """Set the gradient of every weight to 0."""
        graph.clear_gradients(self.params)

    def step(self) -> None:
        """Change every weight by its present gradient."""
        if trace := scope.tracing():
            self._trace_step(trace, trace.acting("calls an optimiser's step()"))
        else:
            self._commit(self._propose(), steps=self.steps + 1)

    def _trace_step(self, trace: Any, effects: Any) -> None:
        state, size = effects.state(self), len(self.params)
        first = len(state) - size * len(self.memory)
        if callable(self.lr) and graph.inputs(state[0]):
            trace.refuse("this takes a second step with a schedule", "Take one in each call.")
        problem = ValueError(f"lr must be 0 or more, and finite, not {state[1]}")
        trace.check(((state[1] >= 0) & (state[1] < math.inf)) == 0, problem)
        columns = [[p.data for p in self.params], [p.grad for p in self.params]]
        columns += [state[start : start + size] for start in range(first, len(state), size)]
        weights, *memory = effects.each(self._rule(state[0] + 1, *state[1:first]), *columns)
        graph.set_numbers(self.params, weights)
        effects.set_state(self, 0, [state[0] + 1, *state[1:first], *chain(*memory)])

    def _state(self) -> list[float]:
        """What a compiled step reads at each call."""
        steps = vars(self)["steps"]
        return [steps, *self._settings(self._rate(steps)), *chain(*self.memory)]

    def _set_state(self, numbers: list[float]) -> None:
        size = len(self.params)
        starts = range(len(numbers) - size * len(self.memory), len(numbers), size)
        self.steps, self.memory = int(numbers[0]), [numbers[i : i + size] for i in starts]
        self.lr = self.lr if callable(self.lr) else numbers[1]

    def _propose(self) -> list[Sequence[float]]:
        """The new weights, then the new memory."""
        update = self._rule(self.steps + 1.0, *self._settings(self._rate(self.steps)))
        weights, grads = map(graph.number, self.params), map(graph.gradient, self.params)
        return list(zip(*map(update, weights, grads, *self.memory), strict=True))

    def _commit(self, columns: Sequence[Sequence[float]], **others: Any) -> None:
        assign(self.params, columns[0], lambda: vars(self).update(others, memory=columns[1:]))

    def _rate(self, steps: int) -> float:
        """The learning rate after that many steps, checked."""
        lr = vars(self)["lr"]
        return checked_rate(lr(steps), steps) if callable(lr) else setting(lr, "lr")

    def _check(self) -> None:
        self._settings(0.0 if callable(self.lr) else self._rate(0))

    def _settings(self, rate: float) -> list[float]:
        """The rate, then the other numbers that the user may change between steps, checked."""
        raise NotImplementedError

    def _rule(self, step: Any, /, *settings: Any) -> Update:
        raise NotImplementedError


class SGD(Optimizer):
    """Equations 8 and 9 of the paper: change(t) = -lr * gradient + momentum * change(t - 1).

    `weight_decay` is the fraction by which each weight shrinks after an update.
    """

    SETTINGS = ("lr", "momentum", "weight_decay")
    MEMORIES = ("change",)

    def __init__(
        self, params: Iterable[Value], lr: Rate, momentum: float = 0, weight_decay: float = 0
    ) -> None:
        super().__init__(params, lr)
        self.momentum = momentum
        self.weight_decay = weight_decay
        self._check()

    def _settings(self, rate: float) -> list[float]:
        return [
            rate,
            setting(self.momentum, "momentum", below=1),
            setting(self.weight_decay, "weight_decay", below=1),
        ]

    def _rule(self, step: Any, /, *settings: Any) -> Update:
        lr, momentum, weight_decay = settings
        descent, decay = -lr, 1 - weight_decay
        coasting = isinstance(momentum, Value) or momentum != 0

        def update(weight: Any, gradient: Any, last_change: Any) -> tuple[Any, ...]:
            change = descent * gradient + momentum * last_change if coasting else descent * gradient
            return (weight + change) * decay, change

        return update


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015). Each weight also shrinks by `lr * weight_decay`, as in AdamW."""

    SETTINGS = ("lr", "betas", "eps", "weight_decay")
    MEMORIES = ("mean", "mean_square")

    def __init__(
        self,
        params: Iterable[Value],
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr)
        self.betas = betas
        self.eps = eps
        self.weight_decay = weight_decay
        self._check()

    def _settings(self, rate: float) -> list[float]:
        if not isinstance(self.betas, (tuple, list)) or len(self.betas) != 2:
            raise TypeError(f"betas is a pair such as (0.9, 0.999), not {self.betas!r}")
        if self.eps == 0:
            raise ValueError("eps must be above 0, or a weight with no gradient would get 0/0")
        return [
            rate,
            *[setting(beta, "each of betas", below=1) for beta in self.betas],
            setting(self.eps, "eps"),
            setting(self.weight_decay, "weight_decay"),
        ]

    def _rule(self, step: Any, /, *settings: Any) -> Update:
        lr, beta1, beta2, eps, weight_decay = settings
        # Both averages start at 0, which biases them low at first. These factors undo that.
        stride, unbias = lr / (1 - beta1**step), 1 / (1 - beta2**step)
        decay, fresh1, fresh2 = 1 - lr * weight_decay, 1 - beta1, 1 - beta2

        def update(weight: Any, gradient: Any, mean: Any, mean_square: Any) -> tuple[Any, ...]:
            mean = beta1 * mean + fresh1 * gradient
            mean_square = beta2 * mean_square + fresh2 * gradient * gradient
            change = stride * mean / (sqrt(mean_square * unbias) + eps)
            return weight * decay - change, mean, mean_square

        return update


def checked_rate(rate: Any, steps: int) -> float:
    return setting(rate, f"lr({steps})")


def setting(number: Any, name: str, below: float = math.inf) -> float:
    checked = real(number, name)
    if not 0 <= checked < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be 0 or more, and {limit}, not {checked}")
    return checked
