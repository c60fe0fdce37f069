"""Trace a model, and wrap its plan so that cases and weights come and go in the user's shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from micrograd.compiler import arguments
from micrograd.core import graph, scope
from micrograd.derivatives import trees

from .._dropout import Draw, draws
from .._module import Module
from .._training.blueprint import Blueprint
from .._training.purity import check_leaves, checked_call, outline, trace_model
from .plan import Plan


class Exported(torch.nn.Module):
    """What `to_torch` returns. It takes a tensor with a row per case, and gives the same."""

    like: Tensor
    draws = 0

    def __init__(self, model: Module, example_x: Any) -> None:
        super().__init__()
        example = example_x.detach().cpu().numpy() if isinstance(example_x, Tensor) else example_x
        numbers, form = trees.flatten(example, "example_x")
        example = trees.copied(example, graph.number)
        is_ours = Blueprint(model).is_ours

        def output(x: Any, draw: Draw) -> Any:
            draws.set(draw)
            return scope.prepared(model)(x)

        def given(x: Any, drawn: list[Any]) -> Any:
            return output(x, iter(drawn).__next__)

        self.draws = outline(model, output, [example])[0]
        examples = [example, [1.0] * self.draws]
        traced = trace_model(
            model, lambda *args: checked_call(given, args, is_ours), examples, differentiable=True
        )
        self.output_form = traced.result_form
        if not (numbers and trees.size(self.output_form)):
            raise ValueError("to_torch needs at least one number in example_x and in the output")
        check_leaves(traced.outside)
        named = dict(model.named_parameters())
        self.plan = Plan(traced, list(named.values()))
        self.first_weights = {name: weight.data for name, weight in named.items()}

        shape = trees.shape_of(form)
        self.case_shape = (len(numbers),) if shape is None else shape
        is_array = self.output_form is None or self.output_form[0] in (list, trees.ARRAY)
        self.output_shape = trees.shape_of(self.output_form) if is_array else None
        # Follows .float(), so that inputs can be converted even if there are no weights.
        self.register_buffer("like", torch.zeros(1, dtype=torch.float64))

    def forward(self, x: Tensor) -> Any:
        if not isinstance(x, Tensor):
            raise TypeError(
                f"An exported model takes a tensor, not {type(x).__name__}. "
                "Convert the rows with torch.tensor(X, dtype=torch.float64)."
            )
        if not x.ndim or x.shape[1:] != self.case_shape:
            wanted = ", ".join(map(str, ("cases", *self.case_shape)))
            raise ValueError(
                f"The model was exported for a tensor of shape ({wanted}), but got "
                f"{tuple(x.shape)}. For a single case, pass x[None]."
            )
        if x.ndim != 2:
            x = x.flatten(1) if x.ndim > 2 else x[:, None]
        x = x.to(self.like.dtype)
        if self.draws:  # Dropout acts in training mode, like PyTorch's own
            drawn = x.new_ones(len(x), self.draws)
            x = torch.cat([x, drawn.uniform_() if self.training else drawn], 1)
        rows, shape = self.plan.forward(x), self.output_shape
        if shape is None:  # a tuple, dict or ragged list, of tensors
            parts = rows.split(arguments.widths(self.output_form), 1)  # type: ignore[no-untyped-call]
            return arguments.from_rows(self.output_form, iter(parts))
        return rows if len(shape) == 1 else rows.reshape(x.shape[0], *shape)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """`.type(torch.float32)` converts every buffer, but our indices and flags may only move."""

        def convert(old: Tensor) -> Tensor:
            new = fn(old)
            return new if old.is_floating_point() or new.dtype == old.dtype else old.to(new.device)

        return super()._apply(convert, recurse)  # type: ignore[no-untyped-call]

    def copy_to(self, model: Module) -> None:
        """Set the weights of `model`, the one exported or another of its shape, to these."""
        if not isinstance(model, Module):
            raise TypeError(f"copy_to takes the micrograd model, not {type(model).__name__}")
        numbers = list(self.first_weights.values())  # for those that no gradient can reach
        for name, places in self.plan.holds.items():
            for i, number in zip(places, getattr(self.plan, name).flatten().tolist(), strict=True):
                numbers[i] = number
        model.load_state_dict(dict(zip(self.first_weights, numbers, strict=True)))
