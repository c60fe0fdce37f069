"""One contestant in a process of its own: python worker.py MODULE FUNCTION ROW.

The function returns the numbers to be checked, and a function that takes one measurement.
"""

import importlib
import json
import sys
import time


def per_call(f, calls):
    """A measurement: the seconds that `f()` takes, over `calls` calls."""

    def measure():
        began = time.perf_counter()
        for _ in range(calls):
            f()
        return (time.perf_counter() - began) / calls

    return measure


def quickest(runs):
    """The quickest of some ways to do one job, and a measurement of it that takes about 0.2 s."""
    for run in runs:
        run()  # the first call may compile
    seconds = {run: min(per_call(run, 1)() for _ in range(5)) for run in runs}
    best = min(seconds, key=seconds.get)
    return best, per_call(best, max(3, round(0.2 / seconds[best])))


if __name__ == "__main__":
    module, function, row = sys.argv[1:4]
    numbers, measure = getattr(importlib.import_module(module), function)(row)
    print(json.dumps([float(x) for x in numbers]), flush=True)
    for _ in sys.stdin:
        print(json.dumps(measure()), flush=True)
