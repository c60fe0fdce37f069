"""`python -m nn`: run an experiment of the 1986 paper."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nn._paper import EXPERIMENTS
    from nn._paper.experiment import Training, why_not_compiled
    from nn._paper.figures import write_figures
else:  # through `nn`, these would load a second copy of the package
    from micrograd.nn._paper import EXPERIMENTS
    from micrograd.nn._paper.experiment import Training, why_not_compiled
    from micrograd.nn._paper.figures import write_figures


def main(argv: list[str] | None = None) -> int:
    options = _parse(argv)
    kind = EXPERIMENTS[options.experiment]
    try:
        _say([kind.title])
        if issubclass(kind, Training) and (reason := why_not_compiled()):
            _say([f"Training in plain Python, which is far slower. {reason}"])
        if options.runs:
            _run_many(options.experiment, options.seed or 0, options.runs, options.sweeps)
        else:
            _run_one(options.experiment, options.seed, options.sweeps, options.out)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as in `python -m nn | head`. Python would flush again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return 0


def _run_one(name: str, seed: int | None, sweeps: int | None, folder: Path) -> None:
    kind, note = EXPERIMENTS[name], ""
    if seed is None and kind.picked_seed is not None:
        seed, note = kind.picked_seed, ", picked because it succeeds. --runs 20 shows how many do"
    _say([f"Seed {seed or 0}{note}.", ""])
    run = kind(seed or 0)
    if isinstance(run, Training):
        run.train(sweeps, _show_cost)
        if not _is_milestone(len(run.costs)):
            _show_cost(len(run.costs), run.costs[-1], always=True)
        _say([""])
    _say([f"{run.outcome()}."] + ([] if run.solved() else [run.advice]))
    _say([*run.report(), ""])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lines = list(write_figures(run, folder, f"nn-{name}"))
    except OSError as error:
        sys.exit(f"Cannot write {error.filename or folder}: {error.strerror}. Try another --out.")
    _say(lines)


def _run_many(name: str, first: int, count: int, sweeps: int | None) -> None:
    kind, runs = EXPERIMENTS[name], []
    _say([""])
    for seed in range(first, first + count):
        runs.append(run := kind(seed))
        if isinstance(run, Training):
            run.train(sweeps)
        _say([f"  seed {seed:<4} {run.outcome()}"])
    _say(["", *kind.summary(runs)])


def _show_cost(sweep: int, cost: float, always: bool = False) -> None:
    if always or _is_milestone(sweep):
        _say([f"  sweep {sweep:>6,}   cost {cost:8.4f}"])


def _is_milestone(sweep: int) -> bool:
    """1, 10, 100, 200, ... 1,000, 2,000 and so on."""
    return sweep in (1, 10) or (sweep >= 100 and len(str(sweep).rstrip("0")) == 1)


def _say(lines: Iterable[str]) -> None:
    print(*lines, sep="\n", flush=True)


def _parse(argv: list[str] | None) -> argparse.Namespace:
    listing = "\n".join(f"  {name:<16}{kind.title}" for name, kind in EXPERIMENTS.items())
    parser = argparse.ArgumentParser(
        prog="python -m nn",
        description='Run an experiment from "Learning representations by back-propagating errors"\n'
        "(Rumelhart, Hinton and Williams, 1986), and print the result beside the paper's.",
        epilog=f"experiments:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, positive = parser.add_argument, partial(_whole, least=1)
    add("experiment", nargs="?", default="symmetry", choices=EXPERIMENTS, metavar="experiment",
        help="one of those below (default: symmetry)")  # fmt: skip
    add("--seed", type=_whole, metavar="S", help="start from these random weights")
    add("--runs", type=positive, metavar="N",
        help="report the success rate over N seeds, from 0 or S, and draw nothing")  # fmt: skip
    add("--sweeps", type=positive, metavar="N", help="train for N sweeps at most")
    add("--out", type=Path, default=Path(), metavar="DIR",
        help="write the figures, named nn-<experiment>*, here (default: .)")  # fmt: skip
    options = parser.parse_args(argv)
    if options.sweeps and not issubclass(EXPERIMENTS[options.experiment], Training):
        parser.error(f"{options.experiment} trains nothing, so --sweeps does not apply")
    if os.path.exists(options.out) and not os.path.isdir(options.out):
        parser.error(f"--out takes a folder, and {options.out} is a file")
    return options


def _whole(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
