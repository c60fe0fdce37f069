"""Many steps of gradient descent in one native call.

A step sums a function and its gradient over a batch of rows (batches.py), then maps an update rule
over the weights. Both come as graphs, so nothing here knows of networks or particular optimisers.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ...tracing.flat import Graph
from ..arguments import Array
from ..codegen import update
from ..codegen.ir import VECTOR, Module, Pointer, Reg
from ..codegen.tape import Tape
from ..plan.memory import Memory, padded
from . import crew, native
from .batches import Batch, Mixture, addresses

# The ints that a call reads its data from. The addresses of the tables come after them.
_RATES, _SEED, _COUNT, _ORDER, _TOTALS, _KEPT, _KEEPS_ALL, _MIXTURE, _HELD_OUT, _TABLES = range(10)

_LONG_STEP, _TRIAL = 3e8, 1e7  # cycles


class Epochs(NamedTuple):
    """Some epochs to run, and room for what they give."""

    order: Any  # of the rows in each, or just once if a batch holds them all
    seed: int  # of the draws. It counts on by one for each row of each epoch.
    totals: Array  # for each: the loss of its steps, and of the held-out rows after it
    weights: Array  # with held-out rows: after each, or after the latest if it has one row


class Descent:
    """Native code for the steps. It holds no data, so any number of runs can share it.

    With a `batch`, all rows have its shape, and the rule works on the weights where it keeps them.
    With None, the rows are a `Mixture`.
    """

    def __init__(
        self, batch: Batch | None, weights: int, rule: Graph, size: int, mean: bool, holds_out: bool
    ) -> None:
        self.batch, self.size, self.mean, self.holds_out = batch, size, mean, holds_out
        if batch:
            self.plan: Memory = batch.layout
            self.tape, self.places, block = (
                batch.layout.tape,
                batch.gradients,
                batch.layout.block_size,
            )
            self.tape.shared |= batch.shards > 1
        else:
            self.plan = Memory(Graph(), [], 1)
            self.tape, self.places, block = Tape(), np.arange(weights), padded(weights)
            self.plan.reserve(2 * block)

        # Stretches of one pattern: gradients, weights, the rule's memories.
        memories = len(rule.outputs) - 1
        settings = len(rule.inputs) - memories - 3
        self.state = [block, *[self.plan.reserve(block) for _ in range(memories)]]
        self.controls = self.plan.reserve(3 + settings)
        table = [
            block // VECTOR,
            self.controls,
            block,
            batch.total if batch else 0,
            *self.state[1:],
        ]
        start, work = len(self.tape.ints), block * (1 + memories) // 2
        self.tape.add(update.as_kernel(rule, settings), table, work, divisible=True)
        self.update = start, len(self.tape.ints)
        self.listed = self.tape.note(self.places.tolist() if holds_out else [])

        module = Module()
        (batch or self.tape).emit(module)
        self._emit_steps(module)
        self.ints, self.native = self.tape.array(), native.build(module)
        self.descend = self.native.function("descend", 6)

    def _emit_steps(self, module: Module) -> None:
        kinds = ("double*", "i32*", "i64*", "i64*", "i64", "i64")
        f = module.function("descend", "i64", *kinds, public=True)
        memory, ints, helpers, links, first, steps = f.arguments
        controls, count, rates = memory + self.controls, links[_COUNT], links[_RATES]
        per_epoch = (count + (self.size - 1)) // self.size
        epoch = f.variable(first // per_epoch)
        start = f.variable((first - epoch[0] * per_epoch) * self.size)
        with f.loop(0, steps) as step:
            size, passed = (count - start[0]).at_most(self.size), epoch[0] * count
            order = links[_ORDER] + 8 * per_epoch.equals(1).pick(0, passed + start[0])
            share = 1.0 / size.cast("sitofp", "double") if self.mean else f.constant(1.0)
            given = {"order": order, "size": size, "share": share, "seed": links[_SEED] + passed}
            if self.batch:
                arrays = (links + _TABLES).reg.cast("ptrtoint", "i64")
                given |= {"arrays": arrays, "is_first": step.equals(0)}
                loss = self.batch.sum(memory, ints, helpers, **given)
            else:
                with f.loop(0, self.state[0], VECTOR) as i:
                    memory[i] = f.constant(0.0).splat(VECTOR)
                rows = links[_MIXTURE].pointer("i64")
                loss = Mixture.sum(rows, memory + self.state[0], memory, *given.values())
            with f.when((loss * 0.0).is_nan()):
                f.give(step)
            controls[0], controls[2] = 0.0, controls[2] + 1.0
            controls[1] = (step + 1).equals(steps).pick(1.0, 0.0)
            with f.when(rates.differs(0)):
                controls[3] = rates.pointer("double")[step]
            f.call("play", "void", memory, ints, *self.update, helpers)
            with f.when(controls[0].differs(0.0)):
                f.give(step)
            totals = links[_TOTALS].pointer("double") + 2 * epoch[0]
            totals[0], start[0] = totals[0] + loss, start[0] + size
            with f.when(start[0].equals(count)):
                if self.holds_out:
                    totals[1] = self._held_out_loss(memory, ints, links, epoch[0])
                epoch[0], start[0] = epoch[0] + 1, 0
        f.give(steps)

    def _held_out_loss(self, memory: Pointer, ints: Pointer, links: Pointer, epoch: Reg) -> Reg:
        f, count, rows = memory.f, len(self.places), links[_HELD_OUT].pointer("i64")
        kept = links[_KEPT].pointer("double") + epoch * links[_KEEPS_ALL] * count
        with f.loop(0, count) as i:
            kept[i] = (memory + self.state[0])[(ints + self.listed)[i]]
        return Mixture.sum(rows, kept, kept, *Mixture.all_rows(rows), *map(f.constant, (1.0, 0)))


class Run:
    """The memory and the data that a `Descent` works on. `rows` is tables, or else a `Mixture`."""

    def __init__(self, code: Descent, rows: Any, held_out: Mixture | None) -> None:
        self.code, self.rows, self.trials = code, rows, crew.Trials()
        self.memory = code.plan.allocate(code.batch.shards if code.batch else 1)
        mixture, tables = (None, rows) if code.batch else (rows, [])
        self.count = len(rows[0]) if code.batch else rows.rows.shape[1]
        directories = [x and x.directory for x in (mixture, held_out)]
        self.links = addresses(*directories, *tables)

        self.mixtures = [x for x in (mixture, held_out) if x]
        self.parts: list[tuple[Batch, Array]] = [(code.batch, self.memory)] if code.batch else []
        self.parts += [p for x in self.mixtures for p in zip(x.shapes, x.memories, strict=True)]
        self.gates_dropped = any(part.gates_dropped for part, _ in self.parts)
        self.cycles = code.size * (code.batch.cycles if code.batch else rows.cycles / self.count)
        self.cycles += code.state[0]
        self.is_long = self.cycles + (held_out.cycles if held_out else 0) > _LONG_STEP

    def fix(self, numbers: Sequence[Array]) -> None:
        """Set the fixed inputs of each shape of the rows, and then of the held-out rows."""
        for (part, memory), fixed in zip(self.parts, numbers, strict=True):
            memory[:, part.fixed] = fixed

    def write(self, state: Array, steps: int, settings: Sequence[float]) -> None:
        """Set the weights and memories (a row each), and what the rule reads."""
        for start, row in zip(self.code.state, state, strict=True):
            self.memory[0, start:][self.code.places] = row
        self.memory[0, self.code.controls + 2 :][: 1 + len(settings)] = [steps, *settings]

    def read(self) -> Array:
        return np.array([self.memory[0, start:][self.code.places] for start in self.code.state])

    def steps(self, epochs: Epochs, first: int, steps: int, rates: Array | None) -> int:
        """Take `steps` steps from step `first`. With `rates`, each has a first setting of its own.

        Returns how many were taken before one gave a `nan` or `inf`. That one spoils the weights.
        """
        keeps_all = len(epochs.weights) > 1
        arrays = addresses(epochs.order, epochs.totals, epochs.weights)
        links = np.array([0, epochs.seed, self.count, *arrays, keeps_all, *self.links], np.int64)
        code, done = self.code, 0
        while done < steps:
            threads, is_trial = self.trials.next() if code.tape.shared else (1, False)
            if self.is_long and code.tape.shared:
                threads, is_trial = crew.threads(), False
            count = min(steps - done, 2 + int(_TRIAL / self.cycles)) if is_trial else steps - done
            links[_RATES] = 0 if rates is None else rates[done:].ctypes.data
            began = time.perf_counter()
            job = functools.partial(self._descend, links, first + done, count)
            taken = crew.run(threads, job, has_pauses=True)
            self.trials.record(threads, (time.perf_counter() - began) / count)
            done += taken
            if taken < count:
                break
        return done

    def _descend(self, links: Any, first: int, count: int, helpers: int) -> int:
        args = *addresses(self.memory, self.code.ints), helpers, *addresses(links), first, count
        return self._patiently(args) if self.is_long else self.code.descend(*args)

    def _patiently(self, args: Sequence[int]) -> int:
        """Wait for a long step in Python, which hears Ctrl-C and can have the step given up."""

        def stop(flag: int) -> None:
            for part, memory in self.parts:
                part.stop_flag(memory)[0] = flag

        stop(0)
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(self.code.descend, *args).result()
            finally:
                stop(1)
