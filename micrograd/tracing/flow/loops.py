"""A loop is unrolled, so that its layers can be found, or else its body is traced once.

It is rolled up when its number of turns depends on the inputs, or when it turns out to be long.
The second is only a matter of speed, so if it cannot be done, the loop is unrolled after all. Each
such finding goes into the `Plan`, and the trace starts again.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...core.clock import now
from ...engine import Value
from ..errors import MOST_UNROLLED, check_size, refuse
from ..steps import Step
from .indexing import Indexer
from .paths import Target, nothing
from .plan import Plan, Restart, Site
from .rolling import Rolled
from .streams import Streams, Turns

MANY_TURNS = 128


class Loops:
    def __init__(self, indexer: Indexer, plan: Plan) -> None:
        self.flow, self.indexer, self.plan = indexer.flow, indexer, plan
        self.tables, self.streams = indexer.tables, Streams(indexer)
        self.wide_sums = 0  # made so far: they are the sign of a network
        self.wants_sums = bool(plan.most_unrolled) or not plan.can_roll  # the same for both runs
        self.has_hurried = False
        self.writes = self.passes = 0  # to `data` or `grad`, and of `backward`
        self.updates: set[Site] = set()  # the loops of such writes that have been rolled up
        self.after_rolling: Callable[[Step], None] = lambda loop: None

    def try_to_hurry(self) -> bool:
        """Whether Python may run a generator expression itself. If that fails, the plan changes."""
        may_hurry = self.wants_sums and self.plan.hurries and not self.tables.loops
        self.has_hurried |= may_hurry
        return may_hurry

    def run(
        self,
        site: Site,
        items: Iterable[Any] | None,
        test: Callable[[], Any] | None,
        body: Callable[[Any], Any],
        otherwise: Callable[[], Any] | None,
    ) -> None:
        """A `for` over `items`, or a `while` with a `test`."""
        flow, plan = self.flow, self.plan
        turns = Turns(math.inf, lambda _: None) if test else self.streams.turns(items)
        count = turns.count if turns else None
        is_needed = isinstance(count, Value) or site in plan.needed
        is_long = not is_needed and site not in plan.unrolled and site in plan.long
        is_long = is_long and count is not None and count >= plan.long[site][0]
        whole = Target("break")

        def loop() -> None:
            if turns and (is_needed or is_long):
                if not plan.can_roll:
                    _refuse_to_roll(site)
                Rolled(self.tables, plan, site, is_long, self.after_rolling).run(turns, test, body)
            else:
                stream = itertools.repeat(None) if test else self.streams.each(items)
                flow.until(Target("done"), lambda: self._unroll(site, turns, stream, test, body))
            whole.kind = "else"  # a break in there belongs to the loop around this one
            if otherwise:
                otherwise()

        flow.until(whole, loop)

    def _unroll(
        self,
        site: Site,
        turns: Turns | None,
        stream: Iterator[Any],
        test: Callable[[], Any] | None,
        body: Callable[[Any], Any],
    ) -> None:
        flow, mask, began, sums = self.flow, self.flow.mask, now(), self.wide_sums
        count, writes, passes = turns.count if turns else None, self.writes, self.passes
        for done, item in enumerate(stream, 1):
            if test:
                flow.branch(test(), nothing, lambda: flow.leave("done"))
            if site.has_jumps:
                flow.until(Target("continue"), lambda item=item: body(item))  # type: ignore[misc]
            else:
                body(item)
            if count is not None and (done < 4 or flow.mask is not mask or not done % 16):
                nodes = now() - began - done
                is_network = self.wide_sums > sums
                is_update = 0 < 2 * (self.writes - writes) <= nodes and self.passes == passes
                is_long = 8000 < nodes * (count / done - 1) < math.inf
                if turns and is_update and is_long and self._roll_the_rest(site, turns, done, body):
                    return
                self._reconsider(site, done, count, nodes, flow.mask is not mask, is_network)

    def _roll_the_rest(self, site: Site, turns: Turns, done: int, body: Any) -> bool:
        """An update comes late in a training step, so starting again would cost much."""
        if site in self.plan.unrolled or site.has_jumps or not self.plan.can_roll:
            return False
        self.updates.add(site)
        rest = Turns(turns.count - done, lambda turn: turns.item(turn + done))
        Rolled(self.tables, self.plan, site, True, self.after_rolling).run(rest, None, body)
        return True

    def _reconsider(
        self, site: Site, done: int, count: float, nodes: float, may_end: bool, is_network: bool
    ) -> None:
        plan, is_while = self.plan, count == math.inf
        total = nodes if is_while else nodes * count / done
        if is_while and may_end:
            if plan.can_roll:
                plan.needed.add(site)
                raise Restart
            if done > 2 * MANY_TURNS:
                _refuse_to_roll(site)
        # Beside a rolled loop, arithmetic is not gathered into vectors, so less of it may unroll.
        most = 400 if plan.rolls else 4000
        is_long = (done if is_while else count) >= MANY_TURNS or (may_end and count > 16)
        is_long = nodes >= done and count > 4 and (is_long or total > most)
        if is_long and plan.can_roll and site not in plan.unrolled:
            if total > max(plan.most_unrolled, is_network * MOST_UNROLLED):
                plan.long[site] = count, total
                raise Restart
        elif done >= 16 and not site.has_jumps:
            check_size(total / 2, site.place)  # the later turns may be shorter


def _refuse_to_roll(site: Site) -> None:
    refuse(
        "the number of turns of this loop depends on the inputs",
        "micrograd.compile takes that, but fit, predict, to_torch and the rules of a primitive do "
        "not. Write for _ in range(most) with a break, or pass compiled=False.",
        site.place,
    )
