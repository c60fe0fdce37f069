"""How often the gradient checker is wrong or undecided, on random expressions at random points.

    python benchmarks/checker_accuracy.py [--count 10000] [--seed 0]

It exits with 1 if a right gradient was called wrong, or a wrong one was passed.
"""

import argparse
import math
import random
import sys
from collections import Counter

from micrograd import Value, primitive
from micrograd.testing import GradientError, Undecided, check_gradients
from micrograd.testing.evaluation import chain_rule
from micrograd.testing.programs import KINKED, SMOOTH, Expression, operand_count
from micrograd.testing.subject import of_arguments

RANGES = {
    "±3": lambda rng: rng.uniform(-3, 3),
    "1e-6 to 1e6": lambda rng: rng.choice((-1, 1)) * 10 ** rng.uniform(-6, 6),
}
OFF = 1.0001
skew = primitive(lambda x: x, lambda x, out: (OFF,), name="skew")


def skew_by_closure(x):
    """The harder case: the checker cannot run this op alone."""
    out = Value(x.data, (x,), "skew")

    def backward():
        x.grad += OFF * out.grad

    out._backward = backward
    return out


def random_case(rng, number):
    """An expression of 1 to 10 ops, a point where it is finite, and whether it is smooth."""
    while True:
        templates = rng.choices(SMOOTH + KINKED, k=rng.randint(1, 10))
        steps = []
        for template in templates:
            others = range(operand_count(template) - 1)
            picks = [number(rng) if rng.random() < 0.25 else rng.randrange(4) for _ in others]
            steps.append((template, [rng.randrange(3), *picks]))
        f = Expression.from_steps(rng.randint(1, 3), steps)
        point = [number(rng) for _ in range(f.arity)]
        if math.isfinite(f(*point)):
            return f, point, set(templates).isdisjoint(KINKED)


def verdict(f, point):
    try:
        check_gradients(f, *point)
    except GradientError:
        return "wrong"
    except Undecided:
        return "undecided"
    return "right"


def has_gradient(f, point):
    """Whether some slope is more than its own rounding error, which that of x / x is not."""
    tape, _ = of_arguments(f, point).record(point)
    slopes = [chain_rule(tape.links([i]), {i: 1.0}, tape.outputs[0], {}) for i in tape.variables]
    return any(abs(s.slope) > s.error for s in slopes)


def trial(number, count, seed):
    """Verdicts on right gradients ("all", "smooth") and on smooth ones made 0.01% wrong."""
    rng = random.Random(seed)
    counts = {kind: Counter() for kind in ("all", "smooth", "wrong rule", "wrong closure")}
    for _ in range(count):
        f, point, is_smooth = random_case(rng, number)
        outcome = verdict(f, point)
        counts["all"][outcome] += 1
        if outcome == "wrong":
            print(f"False alarm at {point}:\n{f}")
        if is_smooth:
            counts["smooth"][outcome] += 1
        if is_smooth and has_gradient(f, point):
            for kind, op in ("wrong rule", skew), ("wrong closure", skew_by_closure):
                outcome = verdict(lambda *xs, f=f, op=op: op(f(*xs)), point)
                counts[kind][outcome] += 1
                if outcome == "right":
                    print(f"A {kind} passed at {point}:\n{f}")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000, help="expressions for each range")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    mistakes = 0
    for name, number in RANGES.items():
        counts = trial(number, options.count, options.seed)
        print(f"{'Numbers ' + name:22}{'cases':>7}{'passed':>10}{'undecided':>10}{'failed':>10}")
        for kind, seen in counts.items():
            shares = [seen[v] / max(seen.total(), 1) for v in ("right", "undecided", "wrong")]
            print(f"  {kind:20}{seen.total():7}" + "".join(f"{share:10.2%}" for share in shares))
            mistakes += seen["right" if kind.startswith("wrong") else "wrong"]
    print(f"{mistakes} mistaken verdict(s)")
    return int(mistakes > 0)


if __name__ == "__main__":
    sys.exit(main())
