"""Masks while tracing: `x[mask]`, whose length is not known, and products of masks."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..core import scope
from ..core.reals import bridge
from .items import is_mask, refuse_length

_REDUCTIONS = "sum prod mean var std any all nansum nanmean nanvar nanstd max min".split()  # noqa: SIM905


class Picked(NDArrayOperatorsMixin):
    """`x[mask]`, as every item and the mask.

    It can be worked on item by item, reduced, and written back under the same mask.
    """

    def __init__(self, items: Any, mask: Any) -> None:
        self.items, self.mask = items, mask

    def in_full(self, x: Any) -> Any:
        """What stands for `x` beside all the items."""
        if not isinstance(x, Picked):
            return x if np.size(x) == 1 else self._refuse()
        if x.mask.shape != self.mask.shape:
            self._refuse()
        problem = ValueError("These arrays were picked by different masks. Use np.where instead.")
        scope.current().check(np.any(x.mask != self.mask), problem)
        return x.items

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (target,) = options.pop("out", [Picked(None, self.mask)])
        if method != "__call__" or options or ufunc.signature or ufunc.nout > 1:
            self._refuse()
        items = ufunc(*map(self.in_full, inputs))
        if not isinstance(target, Picked):
            self._refuse()
        target.items = items
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if name not in _REDUCTIONS or len(args) != 1 or options.keys() - {"ddof"}:
            self._refuse()
        if name in ("max", "min"):
            scope.current().check(~self.mask.any(), ValueError(f"{name} of no items"))
            options = {"initial": -np.inf if name == "max" else np.inf}
        return function(self.items, where=self.mask, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "size":
            return self.mask.sum()
        return lambda *args, **options: getattr(np, name, self._refuse)(self, *args, **options)

    def astype(self, dtype: Any) -> Picked:
        return Picked(bridge().as_array(self.items).astype(dtype), self.mask)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        return refuse_length(self.mask)

    __array__ = __len__ = __iter__ = __getitem__ = __setitem__ = __bool__ = _refuse


def _pair(a: Any, b: Any = None, *_: Any, v: Any = None, **__: Any) -> list[Any]:
    return [a, v if b is None else b]


_FACTORS: dict[Any, Any] = {
    **dict.fromkeys((np.dot, np.vdot, np.inner, np.tensordot, np.convolve, np.correlate), _pair),
    **dict.fromkeys((np.linalg.matmul, np.linalg.tensordot), _pair),
    np.einsum: lambda _, *arrays, dtype=None, **__: arrays if dtype is None else [],
    np.linalg.matrix_power: lambda a, n: [a] if n >= 0 else [],
    np.linalg.multi_dot: lambda arrays, **_: arrays,
}


def multiplies_masks(function: Any, args: Any, kwargs: Any) -> bool:
    """Whether this is a sum of products of booleans, which NumPy takes as any, not as a count."""
    factors = _FACTORS[function](*args, **kwargs) if function in _FACTORS else []
    return len(factors) > 0 and all(is_mask(np.asarray(x)) for x in factors)
