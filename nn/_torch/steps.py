"""A step computes one group. Most leave the gradient to PyTorch; the masked ones follow our rules.

To know which nodes lie behind closed gates, each block has a shadow of the same shape. Its numbers
mean nothing. Its *gradient* is nonzero where the real gradient got through, so PyTorch carries that
news back through every slice and gather for us.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .kernels import KERNELS
from .storage import Blocks, Read

Tensors = Sequence[Tensor]


class Step(torch.nn.Module):
    """Reads its operands from the blocks, and adds the block `name`."""

    def __init__(self, name: str, kernel: str, reads: list[Read], detached: bool = False) -> None:
        super().__init__()
        self.name, self.kernel, self.detached = name, kernel, detached
        self.reads = torch.nn.ModuleList(reads)

    def compute(self, *operands: Tensor) -> Tensor:
        return KERNELS[self.kernel](*operands)

    def run(self, blocks: Blocks, shadows: Blocks | None) -> None:
        out = self.compute(*self._operands(blocks))
        blocks[self.name] = out.detach() if self.detached else out
        if shadows:
            shadows[self.name] = torch.empty_like(out)

    def _operands(self, blocks: Blocks) -> list[Tensor]:
        return [read.of(blocks) for read in self.reads]  # type: ignore[operator]

    def extra_repr(self) -> str:
        return self.kernel


class MaskedStep(Step):
    """A step whose unreached nodes pass nothing back. `certain` marks those always reached."""

    certain: Tensor

    def __init__(self, name: str, kernel: str, reads: list[Read], certain: list[bool]) -> None:
        super().__init__(name, kernel, reads)
        self.register_buffer("certain", torch.tensor(certain))

    def run(self, blocks: Blocks, shadows: Blocks | None) -> None:
        operands = self._operands(blocks)
        behind = self._operands(shadows) if shadows else [None] * len(operands)
        blocks[self.name], shadow = _Masked.apply(self, *operands, *behind)  # type: ignore[no-untyped-call]
        if shadows:
            shadows[self.name] = shadow

    def pull(
        self, operands: Tensors, out: Tensor, grad: Tensor, reached: Tensor
    ) -> tuple[Tensors, Tensors]:
        """The gradients of the operands, and those of their shadows."""
        raise NotImplementedError


class RuleStep(MaskedStep):
    """Runs an op's own rules. Its one operand has a row of inputs for each node.

    `formula` maps such rows to results, and `rule` maps (inputs, result) to (slopes, gates).
    """

    def __init__(self, formula: torch.nn.Module, rule: torch.nn.Module, *step: Any) -> None:
        super().__init__(*step)
        self.formula, self.rule = formula, rule

    def compute(self, *operands: Tensor) -> Tensor:
        return _by_rows(self.formula, operands[0])[..., 0].clone()  # a Function returns no views

    def pull(
        self, operands: Tensors, out: Tensor, grad: Tensor, reached: Tensor
    ) -> tuple[Tensors, Tensors]:
        point = torch.cat([operands[0], out[..., None]], -1)
        slopes, gates = _by_rows(self.rule, point).chunk(2, -1)
        passes = reached[..., None] & (gates != 0)
        return [torch.where(passes, grad[..., None] * slopes, 0.0)], [passes.to(grad.dtype)]


class MaskedSums(MaskedStep):
    """Sums behind a gate. Masking term by term would undo the matrix product."""

    def pull(
        self, operands: Tensors, out: Tensor, grad: Tensor, reached: Tensor
    ) -> tuple[Tensors, Tensors]:
        reached = reached.to(grad.dtype)
        grads = self._autograd(operands, grad)
        if anywhere(torch.stack([g.isnan().any() for g in grads])):
            # Leave out the infs and nans, except where a reached sum meets one.
            clean = self._autograd([t.nan_to_num(0, 0, 0) for t in operands], grad)
            met = self._autograd([(~t.isfinite()).to(t.dtype) for t in operands], reached)
            grads = [g.where(m != 0, c) for g, m, c in zip(grads, met, clean, strict=True)]
        return grads, self._autograd([torch.ones_like(t) for t in operands], reached)

    def _autograd(self, operands: Tensors, grad: Tensor) -> Tensors:
        grads: Tensors = torch.func.vjp(self.compute, *operands)[1](grad)
        return grads


class _Masked(torch.autograd.Function):
    """Maps a step's operands and their shadows to its result and that one's shadow."""

    generate_vmap_rule = True

    @staticmethod
    def forward(step: MaskedStep, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        out = step.compute(*tensors[: len(tensors) // 2])
        return out, torch.empty_like(out)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.step, *tensors = inputs
        ctx.has_shadows = tensors[-1] is not None
        ctx.save_for_backward(output[0], *tensors[: len(tensors) // 2])

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        # Going through `apply` takes time, and matters only if this pass is itself recorded.
        pull: Any = _Pull.apply if torch.is_grad_enabled() else _Pull.forward
        pulled = pull(ctx.step, *incoming, *ctx.saved_tensors)
        count = len(pulled) // 2
        return None, *pulled[:count], *(pulled[count:] if ctx.has_shadows else [None] * count)


class _Pull(torch.autograd.Function):
    """The backward pass of a masked step, which refuses to be differentiated in its turn."""

    generate_vmap_rule = True

    @staticmethod
    def forward(step: MaskedStep, *tensors: Tensor) -> tuple[Tensor, ...]:
        grad, news, out, *operands = tensors
        grads, shadows = step.pull(operands, out, grad, step.certain | (news != 0))
        return *grads, *shadows

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.step = inputs[0]

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> None:
        raise RuntimeError(
            f"The exported op {ctx.step.kernel!r} has first derivatives only. Take the inner "
            "derivative inside the model, with micrograd.grad, and export that."
        )


class _Anywhere(torch.autograd.Function):
    @staticmethod
    def forward(flags: Tensor) -> Tensor:
        return flags.any()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: Any, *flags: Tensor) -> tuple[Tensor, None]:
        return _Anywhere.apply(*flags), None  # type: ignore[no-untyped-call]


def anywhere(flags: Tensor) -> bool:
    """Whether any is set. Under `torch.vmap`, where `if` is refused, that is in the whole batch."""
    return not flags.is_meta and bool(_Anywhere.apply(flags))  # type: ignore[no-untyped-call]


def _by_rows(plan: torch.nn.Module, rows: Tensor) -> Tensor:
    results: Tensor = plan(rows.flatten(end_dim=-2))
    return results.reshape(*rows.shape[:-1], results.shape[-1])
