"""The nonzeros of a Jacobian, in time that grows with their number and not with rows x columns.

Each edge of the graph has a slope. A node is taken out by joining each of its inputs to each of its
readers, with the product of the two slopes. When only variables and outputs are left, the edges are
the Jacobian. Cheap nodes go first, which mixes forward and reverse mode as the graph needs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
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
    links, slope_of = (_gated_links, _gathered) if as_values else (_links, _summed)
    moving = set(map(graph.birth, [*variables, *nodes]))
    # A node goes by its birth, and an output by (row,). An edge is a list of terms: see sweeps.py.
    onward: dict[Any, dict[Any, list[Any]]] = defaultdict(dict)  # edges, by source and reader
    sources: dict[Any, dict[Any, None]] = defaultdict(dict)  # a set that keeps its order

    def join(source: Any, reader: Any, term: Any) -> None:
        onward[source].setdefault(reader, []).append(term)
        sources[reader][source] = None

    def take_out(node: Any, own: list[tuple[Any, Any, Any]]) -> None:
        for reader, terms in onward.pop(node).items():
            del sources[reader][node]
            is_read, outer = slope_of(terms)
            for source, is_open, slope in own:
                join(source, reader, (sweeps.both(is_read, is_open), outer, slope))

    for row, y in enumerate(outputs):
        if isinstance(y, Value) and y._born in moving:
            join(y._born, (row,), (True, 1.0, 1.0))
    waiting, most = [], 4
    for node in reversed(nodes):
        if (born := node._born) in onward:
            found = _without_zeros(node, links(node))
            own = [(v._born, is_open, slope) for v, is_open, slope in found if v._born in moving]
            if len(own) * len(onward[born]) <= most:
                take_out(born, own)
                continue
            waiting.append(born)
            for source, is_open, slope in own:
                join(source, born, (is_open, slope, 1.0))
    while waiting:
        most, left, waiting = 4 * most, waiting, []
        for born in left:
            if len(sources[born]) * len(onward[born]) > most:
                waiting.append(born)
            else:
                take_out(born, [(x, *slope_of(onward[x].pop(born))) for x in sources.pop(born)])

    found_rows: list[Row] = [{} for _ in outputs]
    for column, v in enumerate(variables):
        for (row,), terms in onward[v._born].items():
            found_rows[row][column] = slope_of(terms)[1]
    return found_rows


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
        columns, starts = [j for row in found for j in row], [0, *accumulate(map(len, found))]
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
