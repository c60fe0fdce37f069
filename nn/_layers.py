"""Neurons, and the networks made of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from micrograd import Value, take
from micrograd.core import floats, lists
from micrograd.core.lists import flat_list
from micrograd.core.node import apply, constant
from micrograd.core.op import TABLE, Op
from micrograd.core.reals import is_real
from micrograd.core.scope import prepared

from ._initial import Init, Seed, generator, scaled_limit
from ._losses import softmax
from ._module import Module

Activation = Callable[[Any], Any] | None
UNNAMED: Any = ...  # no activation was named: ReLU and weights in ±1, as in Karpathy's micrograd
_METHODS = [(getattr(Value, name), op) for name, op in TABLE.items() if hasattr(Value, name)]


class Neuron(Module):
    """A weighted sum and then an activation: equations 1 and 2 of the paper.

    With `nonlin=False` or `activation=None`, the sum is the output. Naming an activation scales the
    first weights to it and to `nin`; `init` overrides that.
    """

    activation: Activation = None  # None is ReLU, if the neuron is not linear

    def __init__(
        self,
        nin: int,
        nonlin: bool = True,
        *,
        activation: Activation = UNNAMED,
        init: Init | None = None,
        seed: Seed = None,
    ) -> None:
        nin, rng = as_count(nin, "nin", least=0), generator(seed)
        if callable(nonlin) or isinstance(nonlin, str):
            raise TypeError("nonlin is True or False. Name a function with activation=...")
        function = _activation(activation)
        if init is None:
            limit = 1 if activation is UNNAMED else scaled_limit(nonlin and function, nin)
            self.w = [Value(rng.uniform(-limit, limit)) for _ in range(nin)]
            self.b = Value(0.0)
        else:
            self.w = [Value(_draw(init, rng, nin)) for _ in range(nin)]
            self.b = Value(_draw(init, rng, nin))
        self.nonlin = nonlin and activation is not None
        self.activation = function

    def __call__(self, x: Any) -> Value:
        inputs = x if type(x) is list else _listed(x)
        if len(inputs) != len(self.w):
            raise ValueError(
                f"{self!r} takes {len(self.w)} input(s), but got {len(inputs)}. "
                "A model takes one case at a time: for many, use nn.predict(model, X)."
            )
        total_input = apply(lists.weighted_sum, [self.b, *self.w, *inputs])
        if not self.nonlin:
            return total_input
        return prepared(self.activation)(total_input) if self.activation else total_input.relu()

    def __repr__(self) -> str:
        name = getattr(self.activation, "__name__", "custom") if self.activation else "relu"
        name = {"relu": "ReLU", "<lambda>": "Custom"}.get(name, name[:1].upper() + name[1:])
        return f"{name if self.nonlin else 'Linear'}Neuron({len(self.w)})"


class Layer(Module):
    """`nout` neurons on the same inputs. It returns a list, or a bare Value if `nout` is 1.

    Other keywords are those of `Neuron`.
    """

    def __init__(self, nin: int, nout: int, *, seed: Seed = None, **options: Any) -> None:
        if seed is not None:
            options["seed"] = generator(seed)
        self.neurons = [Neuron(nin, **options) for _ in range(as_count(nout, "nout"))]

    def __call__(self, x: Any) -> Any:
        inputs = _shared(x)
        outputs = [neuron(inputs) for neuron in self.neurons]
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return f"Layer of [{', '.join(map(str, self.neurons))}]"


class MLP(Module):
    """Layers of `nouts` neurons, one after another.

    `activation` is for the hidden layers and `output` for the last, which is linear by default.
    With `skip=True` each layer sees the inputs and then every earlier layer's outputs.
    """

    skip = False

    def __init__(
        self,
        nin: int,
        nouts: Iterable[int],
        *,
        activation: Activation = UNNAMED,
        output: Activation = None,
        skip: bool = False,
        init: Init | None = None,
        seed: Seed = None,
    ) -> None:
        widths = list(nouts) if isinstance(nouts, Iterable) else []
        if not widths:
            raise ValueError(f"nouts is a list of layer widths, such as [16, 1], not {nouts!r}")
        shared: dict[str, Any] = {} if init is None else {"init": init}
        if seed is not None:
            shared["seed"] = generator(seed)
        hidden = {} if activation is UNNAMED else {"activation": activation}
        last = {"activation": output} if output else {**hidden, "nonlin": False}
        self.layers = []
        self.skip = skip
        for i, width in enumerate(widths, 1):
            options = last if i == len(widths) else hidden
            self.layers.append(Layer(nin, width, **shared, **options))
            nin = nin + width if skip else width

    def __call__(self, x: Any) -> Any:
        for layer in self.layers[:-1]:
            if self.skip:
                x = _shared(x)
                x = x + _listed(layer(x))
            else:
                x = layer(x)
        return self.layers[-1](x)

    def __repr__(self) -> str:
        return f"MLP of [{', '.join(map(str, self.layers))}]"


class Sequential(Module):
    """Modules or functions, each fed the last one's output. An op, like `tanh`, acts itemwise."""

    def __init__(self, *layers: Any) -> None:
        listed = len(layers) == 1 and isinstance(layers[0], (list, tuple))
        self.layers = [_as_op(layer) for layer in (layers[0] if listed else layers)]
        for i, layer in enumerate(self.layers):
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(f"Step {i} of Sequential must be a module or a function: {layer!r}")

    def __call__(self, x: Any) -> Any:
        for layer in self.layers:
            itemwise = isinstance(layer, Op) and isinstance(x, (list, tuple))
            x = [layer(v) for v in x] if itemwise else prepared(layer)(x)
        return x

    def __repr__(self) -> str:
        return f"Sequential of [{', '.join(map(str, self.layers))}]"


class Embedding(Module):
    """A learned vector for each of `count` items. Several indices give their vectors end to end."""

    def __init__(
        self, count: int, width: int, *, init: Init | None = None, seed: Seed = None
    ) -> None:
        rows, columns = as_count(count, "count"), as_count(width, "width")
        rng = generator(seed)
        self.vectors = [
            [Value(_draw(init, rng, 1) if init else rng.uniform(-1, 1)) for _ in range(columns)]
            for _ in range(rows)
        ]

    def __call__(self, index: Any) -> list[Value]:
        if isinstance(index, Value):
            return [take(column, index) for column in zip(*self.vectors, strict=True)]
        if is_real(index):
            return list(self.vectors[int(floats.position(index, len(self.vectors)))])
        return [v for i in _listed(index) for v in Embedding.__call__(self, i)]

    def __repr__(self) -> str:
        return f"Embedding({len(self.vectors)}, {len(self.vectors[0])})"


def as_count(number: Any, name: str, least: int = 1) -> int:
    """`number`, checked to be a whole number that is not too small."""
    if not hasattr(number, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {number!r:.40}")
    if number < least:
        raise ValueError(f"{name} must be {least} or more, not {number}")
    return int(number)


def _listed(x: Any) -> list[Any]:
    """The inputs as a list. A lone number is one input, as from a layer of width 1."""
    return [x] if isinstance(x, Value) or is_real(x) else flat_list(x, "A model")


def _shared(x: Any) -> list[Any]:
    """The inputs as nodes, so that all the neurons that see a plain number share one."""
    inputs = x if type(x) is list else _listed(x)
    return [constant(v) if type(v) is not Value and is_real(v) else v for v in inputs]


def _activation(function: Any) -> Activation:
    if function is UNNAMED or function is None:
        return None
    if not callable(function):
        raise TypeError(f"An activation is a function, such as micrograd.tanh, not {function!r}")
    if function is softmax:
        raise TypeError(
            "An activation sees one neuron, but softmax needs them all. Leave the output linear "
            "and train with cross_entropy, then apply softmax to the predictions."
        )
    return _as_op(function)  # type: ignore[no-any-return]


def _as_op(function: Any) -> Any:
    """`Value.tanh` is `micrograd.tanh`, and so on."""
    return next((op for method, op in _METHODS if method is function), function)


def _draw(init: Any, rng: Any, fan_in: int) -> Any:
    if not callable(init):
        raise TypeError(f"init is a function, such as nn.uniform(0.3), not {init!r:.40}")
    return init(rng, fan_in)
