"""Which case of a batch each node belongs to. A case is one call of the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from .modules import Call, Module
from .nodes import Node


def mark_cases(nodes: Sequence[Node]) -> int:
    """Set each node's `case` and `shared`, and count the cases. 0 means that there is no batch."""
    calls: dict[Module, list[Call]] = defaultdict(list)
    for call in dict.fromkeys(node.call.lineage[0] for node in nodes if node.call):
        calls[call.module].append(call)
    count = min((len(each) for each in calls.values() if len(each) > 1), default=0)
    if not count:
        return 0
    rank = {
        call: k
        for each in calls.values()
        if len(each) == count
        for k, call in enumerate(sorted(each, key=lambda call: call.began))
    }
    mixed = -1
    case: dict[Node, int] = {}
    for node in nodes:
        behind = {case[v] for v in node.inputs if v in case}
        if node.inputs and node.call and (own := rank.get(node.call.lineage[0])) is not None:
            if behind - {own}:  # one call feeds the next, so they are steps in time
                return 0
            case[node] = own
        elif behind:
            case[node] = behind.pop() if len(behind) == 1 else mixed

    # What comes before the model belongs to the case that reads it, if only one does.
    readers: dict[Node, set[int | None]] = defaultdict(set)
    for node in reversed(nodes):
        if node in case:
            node.case = None if case[node] == mixed else case[node]
        elif len(readers[node]) == 1:
            (node.case,) = readers[node]
        else:
            node.shared = bool(readers[node])
        for v in node.inputs:
            if v not in case:
                readers[v].add(node.case)
    return count
