"""The compiled path of `fit`: trace one case, then let native code run them all."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from micrograd import Value
from micrograd.compiler.arguments import Array
from micrograd.compiler.plan.memory import padded
from micrograd.compiler.runtime.batches import Batch, Mixture, Shape
from micrograd.compiler.runtime.descent import Descent, Epochs, Run
from micrograd.compiler.runtime.mapping import Mapper
from micrograd.core import graph
from micrograd.derivatives import trees

from .._optimizers import Place, checked_rate
from .blueprint import Blueprint, is_our_optimizer
from .cache import cached, size_of
from .eager import FEW_ROWS, EagerTrainer
from .job import ROW_BITS, Job, naming_row
from .tables import Cases, by_shape
from .traces import TracedCase, key_of_case, trace_case, trace_rule

_PAUSE = 0.1  # seconds in native code between looks at the progress bar and Ctrl-C
_MOST_AHEAD = 1 << 18  # rows of shuffled order, or weights that may prove the best, made at once


class _Group(NamedTuple):
    """The cases of one shape."""

    rows: Any
    tables: list[Array]
    traced: TracedCase


class _Whole(NamedTuple):
    """How things stood after the last whole step."""

    state: Array  # the weights, and then each memory
    steps: int
    place: Place


class NativeTrainer:
    """Does what `EagerTrainer` does, many steps to a native call."""

    def __init__(self, job: Job) -> None:
        self.job, self.optimizer, self.eager = job, job.optimizer, EagerTrainer(job)
        self.weights = list(self.optimizer.params)
        self.stride = 1  # steps to a call
        self.traces: dict[Any, tuple[Any, Any, TracedCase]] = {}  # a case and its key, by shape
        self.groups = [
            [self._group(cases, rows) for rows in by_shape(cases.X, cases.Y)]
            for cases in job.all_cases
        ]
        self.runs: dict[Any, Run] = {}

    def _group(self, cases: Cases, rows: Sequence[int]) -> _Group:
        job, case = self.job, cases.row(rows[0])
        forms = [trees.flatten(part, "")[1] for part in case]
        shape = *forms, *[str(trees.names(form)) for form in forms], *map(type, case)
        if shape not in self.traces:
            with naming_row(rows[0], cases.X.name):
                key = key_of_case(job, *case)
                self.traces[shape] = case, key, trace_case(job, *case, key)
        numbers = np.arange(len(rows)) if isinstance(rows, range) else np.array(rows)
        return _Group(numbers, [cases.X.matrix(rows), cases.Y.matrix(rows)], self.traces[shape][2])

    def keeps_up(self, has_new_data: bool) -> bool:
        """Whether the traces still stand for the job, after whatever a callback did."""
        job = self.job
        is_same = self.weights == self.optimizer.params and is_our_optimizer(self.optimizer)
        if job.blueprint.is_ours:
            is_same &= job.blueprint.is_current((job.model, job.loss))
        elif is_same:
            is_same = False
            with suppress(Exception):  # starting again raises it, or takes the eager path
                is_same = all(key_of_case(job, *x) == key for x, key, _ in self.traces.values())
        if not is_same:
            job.blueprint = Blueprint((job.model, job.loss))
        return is_same and not has_new_data

    @property
    def exact(self) -> bool:
        return self.whole.place.exact

    def _run(self) -> Run:
        job, (groups, *held_out) = self.job, self.groups
        key = self.exact, tuple(map(bool, self.optimizer._settings(1.0)))
        if key not in self.runs:
            only = groups[0].traced if len(groups) == 1 else None
            size, are_all = job.batch_size, job.steps_per_epoch == 1
            options = size, job.mean, bool(held_out)

            def build() -> Descent:
                batch = Batch(only.case, size, self.exact, are_all) if only else None
                return Descent(
                    batch, len(self.weights), trace_rule(self.optimizer, key[1]), *options
                )

            about = only, len(self.weights), type(self.optimizer), *key, are_all, *options
            code = cached(("descent", *about), build, lambda made: size_of(made.plan.graph))
            rows = groups[0].tables if only else self._mixture(groups, size / job.cases.count)
            self.runs[key] = Run(code, rows, self._mixture(held_out[0]) if held_out else None)
        return self.runs[key]

    def _mixture(self, groups: list[_Group], share: float | None = None) -> Mixture:
        """Code for that share of the cases at a time or, with None, for the loss alone of all."""

        def shape(group: _Group) -> Shape:
            case, usual = group.traced.case, len(group.rows) * (share or 1)
            size = 1 if usual < 2.5 else padded(min(round(usual), 64))
            return cached(
                ("shape", group.traced, size, share and self.exact),
                lambda: (
                    Shape(case, size, self.exact) if share else Shape(case.loss_only(), size, True)
                ),
                lambda made: size_of(made.layout.graph),
            )

        return Mixture([*map(shape, groups)], [g.rows for g in groups], [g.tables for g in groups])

    def run(self, until: int) -> Iterator[float]:
        """Add to the history until it has `until` epochs. Now and then, yield the epochs done."""
        job, optimizer = self.job, self.optimizer
        optimizer._check()
        self.fixed = [_numbers(g.traced.fixed_values(job)) for gs in self.groups for g in gs]
        state = np.array([_numbers(self.weights), *optimizer.memory])
        self.whole = _Whole(state, optimizer.steps, job.place())
        try:
            while left := job.epochs_left(until):
                ahead = sum(cases.count for cases in job.all_cases)
                ahead = max(ahead, len(self.weights) // 8 if job.patience else 0)
                count = 1 if self.whole.place.step else min(left, max(1, _MOST_AHEAD // ahead))
                yield from self._run_epochs(count)
        finally:
            self._commit()

    def _run_epochs(self, count: int) -> Iterator[float]:
        job, place, first = self.job, self.whole.place, len(self.job.history.loss)
        per_epoch, done = job.steps_per_epoch, place.step
        seed = job.seed_of(place.epoch) if any(g.traced.case.draws for g in self.groups[0]) else 0
        room = np.empty((count if job.patience else 1, len(self.weights)))
        epochs = Epochs(self._order(place.epoch, count), seed, np.zeros((count, 2)), room)
        while done < count * per_epoch:
            taken, has_failed = self._advance(
                epochs, done, min(self.stride, count * per_epoch - done)
            )
            if job.first_loss is None and taken:  # the first call takes one step
                rows = min(place.batch_size, place.rows - done * place.batch_size)
                job.first_loss = float(epochs.totals[0, 0]) / rows
            done += taken
            self._record(epochs, len(job.history.loss) - first, done // per_epoch, place)
            if has_failed and self._run().gates_dropped:
                self.whole = self.whole._replace(place=self.whole.place._replace(exact=True))
            elif has_failed:
                self._commit()
                _, epoch, step, _, size, _ = self.whole.place
                batch = self._order(epoch, 1).ravel()[step * size :][:size].astype(int)
                self.eager.diverged(self._suspects(self.groups[0], batch), epoch)
            yield first + done / per_epoch

    def _advance(self, epochs: Epochs, done: int, wanted: int) -> tuple[int, bool]:
        """Take up to `wanted` steps. Gives their number, and whether the next one failed."""
        run, (state, steps, place), optimizer = self._run(), self.whole, self.optimizer
        began, per_epoch = time.perf_counter(), self.job.steps_per_epoch
        rates = _rates(optimizer.lr, steps, wanted) if callable(optimizer.lr) else None
        wanted = wanted if rates is None else len(rates)
        settings = optimizer._settings(optimizer._rate(0) if rates is None else 0.0)
        run.fix(self.fixed)
        run.write(state, steps, settings)
        totals = epochs.totals[done // per_epoch : -(-(done + wanted) // per_epoch)]
        so_far = totals[0, 0]
        taken = run.steps(epochs, done, wanted, rates)
        pace = (time.perf_counter() - began) / max(taken, 1)
        self.stride = max(1, min(int(_PAUSE / pace), 1000 * self.stride))
        has_failed = taken < wanted
        if self.job.validation and not (is_fine := np.isfinite(totals[:, 1])).all():
            taken = (done // per_epoch + int(is_fine.argmin()) + 1) * per_epoch - done
            has_failed = False
        if taken < wanted:  # go again, and stop before what went wrong
            totals[:], totals[0, 0] = 0.0, so_far
            run.write(state, steps, settings)
            run.steps(epochs, done, taken, rates)
        self.whole = _Whole(run.read(), steps + taken, self.job.after(place, taken))
        return taken, has_failed

    def _record(self, epochs: Epochs, start: int, stop: int, place: Place) -> None:
        job, totals, held_out = self.job, epochs.totals[start:stop], self.job.validation
        losses = job.reduced(totals[:, 0], place.rows - place.step * place.batch_size).tolist()
        others = job.reduced(totals[:, 1], held_out.count).tolist() if held_out else []
        is_bad = bool(others) and not np.isfinite(others[-1])
        good = len(losses) - is_bad
        job.record(
            losses[:good], others[:good], lambda i: (self.weights, epochs.weights[start + i])
        )
        if held_out and is_bad:  # plain Python names the row and the cause
            self._commit()
            suspects = self._suspects(self.groups[1], np.arange(held_out.count))
            loss = self.eager.validation_loss(held_out, suspects)
            job.record(losses[good:], [loss], lambda _: (self.weights, self.whole.state[0]))

    def _commit(self) -> None:
        state, steps, place = self.whole
        self.optimizer._commit(state.tolist(), steps=steps, _place=place)
        blueprint = self.job.blueprint
        graph.clear_gradients(blueprint.values if blueprint.is_ours else self.eager.weights)

    def _suspects(self, groups: list[_Group], batch: Any) -> list[int]:
        """The rows of a failed step, but of a large one only those whose loss is not finite."""
        bad = []
        for rows, tables, traced in groups if len(batch) > FEW_ROWS else ():
            if (chosen := np.isin(rows, batch)).any():
                case = traced.case.loss_only()
                mapper = Mapper(case.graph, case.inputs()[1:3], [1], exact=False)
                shared = [[1.0, 1.0], _numbers(self.weights + traced.fixed_values(self.job))]
                (found,), _ = mapper([table[chosen] for table in tables], shared)
                bad += rows[chosen][~np.isfinite(found[:, 0])].tolist()
        return (batch[np.isin(batch, bad)] if bad else batch).tolist()  # type: ignore[no-any-return]

    def _order(self, first: int, epochs: int) -> Any:
        job = self.job
        rows = np.arange(job.cases.count, dtype=np.uint64)
        if not job.shuffles:
            return rows if job.steps_per_epoch == 1 else np.tile(rows, epochs)
        keys = job.sort_key(np.arange(first, first + epochs, dtype=np.uint64)[:, None], rows)
        keys.sort()
        return keys & ROW_BITS


def _rates(schedule: Any, first: int, count: int) -> Array:
    """The rates of the next steps, ahead of time. A bad one is an error only once it is due."""
    rates: list[Any] = []
    try:
        rates += map(schedule, range(first, first + count))
    except Exception:
        if not rates:
            raise
    if {float, int, np.float64}.issuperset(map(type, rates)):
        array = np.array(rates, dtype=float)
        if array.min() >= 0 and array.max() < np.inf:
            return array
    checked = [checked_rate(rates[0], first)]
    with suppress(TypeError, ValueError):
        checked += map(checked_rate, rates[1:], range(first + 1, first + count))
    return np.array(checked)


def _numbers(values: Sequence[Value]) -> Array:
    return np.fromiter(map(graph.number, values), float, len(values))
