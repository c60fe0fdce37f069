"""Whether `check_engine` passes right engines, and names the slip planted in wrong ones.

    python -m benchmarks.engine_check_accuracy [--seeds 1000] [--slip-seeds 10]

It exits with 1 if a right engine was failed, or a slip was missed or misnamed.
"""

import argparse
import sys
import time

from benchmarks.learners_engines import RIGHT, WRONG, build
from micrograd import Value
from micrograd.testing import GradientError, check_engine


def trial(name, engine, expected, seeds):
    """How many seeds gave another headline than expected, and the longest CPU time."""
    mistakes, longest = 0, 0.0
    for seed in range(seeds):
        began, message = time.process_time(), "passed"
        try:
            check_engine(engine, seed=seed)
        except GradientError as error:
            message = str(error)
        longest = max(longest, time.process_time() - began)
        if message.splitlines()[0] != expected:
            mistakes += 1
            print(f"{name}, seed {seed}: expected {expected!r}, but got\n{message}\n", flush=True)
    return mistakes, longest


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1000, help="for each right engine")
    parser.add_argument("--slip-seeds", type=int, default=10, help="for each wrong engine")
    options = parser.parse_args()
    slips = [trial(x, build(text), line, options.slip_seeds) for x, text, line in WRONG]
    total, longest = sum(count for count, _ in slips), max(seconds for _, seconds in slips)
    print(f"{f'{len(WRONG)} planted slips':28}{total:5} mistakes, at most {longest:.2f} s")
    engines = {name: build(text) for name, text in RIGHT.items()} | {"micrograd.Value": Value}
    for name, engine in engines.items():
        mistakes, longest = trial(name, engine, "passed", options.seeds)
        print(f"{name:28}{mistakes:5} mistakes, at most {longest:.2f} s", flush=True)
        total += mistakes
    return int(total > 0)


if __name__ == "__main__":
    sys.exit(main())
