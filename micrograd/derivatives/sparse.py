"""The nonzeros of a Jacobian, in time that grows with their number and not with rows x columns.

Each edge of the graph has a slope. A node is taken out by joining each of its inputs to each of its
readers, with the product of the two slopes. When only variables and outputs are left, the edges are
the Jacobian. Cheap nodes go first, which mixes forward and reverse mode as the graph needs.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import ops
from ..core import graph, lists, switches
from ..core.extras import require
from ..engine import Value
from . import sweeps, trees
from .records import Provisional

Row = dict[int, Any]  # slopes, by column


def rows(
    variables: Sequence[Value], nodes: Sequence[Value], outputs: Sequence[Any], as_values: bool
) -> list[Row]:
    """`nodes` are those that depend on the variables, inputs first."""
    place = {graph.birth(v): i for i, v in enumerate([*variables, *nodes])}
    inner = range(len(variables), len(place))
    # An edge is a list of terms, as in sweeps.py. A dict serves as a set that keeps its order.
    edges: list[dict[int, list[Any]]] = [{} for _ in range(len(place) + len(outputs))]
    readers: list[dict[int, None]] = [{} for _ in place]
    links, slope_of = (_gated_links, _gathered) if as_values else (_links, _summed)
    found = itertools.chain(
        (_without_zeros(node, links(node)) for node in nodes),
        ([(y, True, 1.0)] * isinstance(y, Value) for y in outputs),
    )
    for reader, own in enumerate(found, len(variables)):
        for v, is_open, slope in own:
            if (source := place.get(v._born)) is not None:
                edges[reader].setdefault(source, []).append((is_open, slope, 1.0))
                readers[source][reader] = None

    waiting, most = inner[::-1], 4
    while waiting:
        left = []
        for node in waiting:
            if len(edges[node]) * len(readers[node]) > most:
                left.append(node)
                continue
            sources = [(source, slope_of(terms)) for source, terms in edges[node].items()]
            for reader in readers[node]:
                is_read, outer = slope_of((theirs := edges[reader]).pop(node))
                for source, (is_open, slope) in sources:
                    term = sweeps.both(is_read, is_open), outer, slope
                    theirs.setdefault(source, []).append(term)
                    readers[source][reader] = None
            for source, _ in sources:
                del readers[source][node]
            edges[node], readers[node] = {}, {}
        waiting, most = left, 4 * most  # type: ignore[assignment]
    return [{j: slope_of(row[j])[1] for j in sorted(row)} for row in edges[len(place) :]]


def _without_zeros(node: Value, links: list[Any]) -> list[Any]:
    """A factor that is a plain 0, as in a matrix of data, makes no entry."""
    op: Any = node._operation
    if op is not ops.multiply and op is not lists.weighted_sum:
        return links
    pairs = zip(links, op.partials(*graph.inputs(node), node), strict=True)
    return [link for link, x in pairs if type(x) is float or x._number or not graph.is_constant(x)]


def _links(node: Value) -> list[tuple[Value, Any, Any]]:
    return [(v, True, slope) for v, slope in graph.edges(node)]


def _summed(terms: list[Any]) -> tuple[bool, float]:
    return True, sum([a * b for _, a, b in terms])


def _gated_links(node: Value) -> list[tuple[Value, Any, Any]]:
    """Behind a closed gate each slope is 0, as `gather` expects of a gradient."""
    return [
        (v, is_open, slope if is_open is True else switches.chain(is_open, 1.0, slope))
        for v, is_open, slope in sweeps.links(node, None)
    ]


def _gathered(terms: list[Any]) -> tuple[Any, Any]:
    return sweeps.gather([(c, b, a) if sweeps.is_one(a) else (c, a, b) for c, a, b in terms], {})


class Pattern:
    """Where the nonzeros of a matrix lie."""

    def __init__(self, found: list[Row], width: int) -> None:
        sparse = require("scipy.sparse", "all", "A sparse matrix")
        columns, starts = [j for row in found for j in row], [0]
        for row in found:
            starts.append(starts[-1] + len(row))
        shape = len(found), width
        self.blank = sparse.csr_array(([0.0] * len(columns), columns, starts), shape, float)
        self.blank.check_format()

    def filled(self, numbers: Any) -> Any:
        """Each matrix has arrays of its own, as SciPy changes them in place."""
        matrix = object.__new__(type(self.blank))
        vars(matrix).update(vars(self.blank), data=numbers)
        matrix.indices, matrix.indptr = matrix.indices.copy(), matrix.indptr.copy()
        return matrix


@dataclass
class SparseValues(Provisional):
    """Inside `grad` or `compile`, this stands for a `csr_array`, which cannot hold Values."""

    data: Any
    pattern: Pattern = field(metadata={"static": True})

    def plainest(self) -> Any:
        if self.data.ndim > 1:
            raise TypeError("map cannot stack sparse matrices. Call the program for each row.")
        return self if self.data.dtype == object else self.pattern.filled(self.data)

    def toarray(self) -> Any:
        blank = self.pattern.blank
        dense = self.data.__array_wrap__(blank.toarray().astype(object))
        dense[blank.tocoo().coords] = self.data
        return dense

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self.__matmul__(None)

    def __matmul__(self, other: Any) -> Any:
        raise TypeError(
            "A sparse matrix cannot hold Values. Inside grad or compile, return it as it is, or "
            "take its .toarray()."
        )

    __rmatmul__ = __getitem__ = __mul__ = __rmul__ = __add__ = __radd__ = __matmul__


def matrix(found: list[Row], width: int, numbers: list[Any]) -> Any:
    data = trees.unflatten((trees.ARRAY, (len(numbers),)), numbers)
    return SparseValues(data, Pattern(found, width)).plainest()
