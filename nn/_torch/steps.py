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
        if not grad.is_meta and any(g.isnan().any() for g in grads):
            # Leave out the infs and nans, except where a reached sum meets one.
            clean = self._autograd([t.nan_to_num(0, 0, 0) for t in operands], grad)
            met = self._autograd([(~t.isfinite()).to(t.dtype) for t in operands], reached)
            grads = [g.where(m != 0, c) for g, m, c in zip(grads, met, clean, strict=True)]
        return grads, self._autograd([torch.ones_like(t) for t in operands], reached)

    def _autograd(self, operands: Tensors, grad: Tensor) -> Tensors:
        leaves = [t.detach().requires_grad_() for t in operands]
        with torch.enable_grad():
            return torch.autograd.grad(self.compute(*leaves), leaves, grad)


class _Masked(torch.autograd.Function):
    """Maps a step's operands and their shadows to its result and that one's shadow."""

    @staticmethod
    def forward(ctx: Any, step: MaskedStep, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        operands = tensors[: len(tensors) // 2]
        out = step.compute(*operands)
        ctx.step, ctx.has_shadows = step, tensors[-1] is not None
        ctx.save_for_backward(*operands, out)
        return out, torch.empty_like(out)

    @staticmethod
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                f"The exported op {ctx.step.kernel!r} has first derivatives only, so "
                "create_graph=True cannot work. Take the inner derivative inside the model, "
                "with micrograd.grad, and export that."
            )
        (grad, news), (*operands, out) = incoming, ctx.saved_tensors
        grads, shadows = ctx.step.pull(operands, out, grad, ctx.step.certain | (news != 0))
        return None, *grads, *(shadows if ctx.has_shadows else [None] * len(grads))


def _by_rows(plan: torch.nn.Module, rows: Tensor) -> Tensor:
    results: Tensor = plan(rows.flatten(end_dim=-2))
    return results.reshape(*rows.shape[:-1], results.shape[-1])
