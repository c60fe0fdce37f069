"""Export a model to PyTorch, from its graph. This file alone can be imported without PyTorch.

exported.py    trace the model; the Module that users get
groups.py      the compiler's schedule, as groups of nodes that one tensor op computes
gates.py       which nodes a gradient may reach, and which it always does
storage.py     weights as whole matrices, and the cheapest way to read each operand
kernels.py     the ops of the table, on tensors
steps.py       one group's work, with our conventions for gradients where PyTorch's differ
plan.py        put the steps together and run them
"""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .._module import Module

if TYPE_CHECKING:
    from .exported import Exported


def to_torch(model: Module, example_x: Any) -> Exported:
    """A `torch.nn.Module` that computes `model` for a batch, with a float64 copy of its weights.

    `example_x` is one case, and only its shape matters. The model must be a pure function of its
    input and weights. After training, `exported.copy_to(model)` brings the weights back.
    """
    if not isinstance(model, Module):
        raise TypeError(
            f"to_torch takes a Module, such as nn.MLP(2, [8, 1]), not {model!r:.60}. "
            "Wrap a function as nn.Sequential(f)."
        )
    if missing := [name for name in ("torch", "numpy") if not find_spec(name)]:
        raise ImportError(f"to_torch needs {missing[0]}: run pip install {' '.join(missing)}")
    from .exported import Exported

    return Exported(model, example_x)
