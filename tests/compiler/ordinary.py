"""Programs that were not written with a compiler in mind. Each takes a list of numbers."""

import functools
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd

from micrograd import math

SERIES = np.sin(np.arange(150) * 0.37).tolist()
OTHER = np.cos(np.arange(140) * 0.23).tolist()
KNOTS = np.linspace(-3, 3, 300).tolist()
HEIGHTS = np.tanh(KNOTS).tolist()


def time_warp(p):
    """A table filled by dynamic programming."""
    table = [[1e9] * (len(OTHER) + 1) for _ in range(len(SERIES) + 1)]
    table[0][0] = 0.0
    for i in range(1, len(SERIES) + 1):
        for j in range(1, len(OTHER) + 1):
            cost = (p[0] * SERIES[i - 1] + p[1] - OTHER[j - 1]) ** 2
            table[i][j] = cost + min(table[i - 1][j], table[i][j - 1], table[i - 1][j - 1])
    return table[-1][-1]


def two_rows(p):
    """The same kind of table, of which only two rows are kept."""
    previous = [0.1 * j for j in range(41)]
    for a in SERIES:
        current = [previous[0] + 0.1]
        for j in range(1, 41):
            step = abs(p[0] * a - OTHER[j]) * p[1] ** 2
            current.append(min(previous[j] + 0.11, current[j - 1] + 0.13, previous[j - 1] + step))
        previous = current
    return previous[-1]


def bisection_in_a_list(p):
    low, high = 0, len(KNOTS) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if KNOTS[middle] > p[0]:
            high = middle
        else:
            low = middle
    share = (p[0] - KNOTS[low]) / (KNOTS[high] - KNOTS[low])
    return p[1] * (HEIGHTS[low] + share * (HEIGHTS[high] - HEIGHTS[low]))


def search_with_else(p):
    for k, knot in enumerate(KNOTS):  # noqa: B007
        if knot > 3 * p[0]:
            break
    else:
        return p[1]
    return HEIGHTS[k] * p[0] * p[1]


@dataclass
class Ball:
    height: float
    speed: float = 0.0
    bounces: int = 0

    @property
    def is_down(self):
        return self.height < 0 and self.speed < 0

    def advance(self, dt, spring):
        self.speed -= 9.8 * dt
        self.height += self.speed * dt
        if self.is_down:
            self.speed *= -spring
            self.bounces += 1


def bouncing(p):
    ball, time = Ball(3 + p[0]), 0.0
    while ball.bounces < 3:
        ball.advance(0.01, 0.7 + 0.1 * p[1])
        time += 0.01
    return ball.speed * time


def several_objects(p):
    balls = [Ball(2.5 + p[0] + k) for k in range(3)]
    for _ in range(400):
        for ball in balls:
            ball.advance(0.01, 0.7 + 0.1 * p[1])
    return sum(ball.height for ball in balls)


def insertion_sort(p):
    xs = [p[0] * a + p[1] * b for a, b in zip(SERIES[:30], OTHER, strict=False)]
    for i in range(1, len(xs)):
        j = i
        while j > 0 and xs[j - 1] > xs[j]:
            xs[j - 1], xs[j] = xs[j], xs[j - 1]
            j -= 1
    return xs[7] + 2 * xs[20]


def trajectory(p):
    path, x = [], p[0]
    for k in range(300):
        x += 0.01 * (p[1] * math.cos(x) - x)
        path.append((k, x))
    return sum((x - SERIES[k % 150]) ** 2 for k, x in path)


def looks_back(p):
    path = [p[0], p[1]]
    for _ in range(200):
        path.append(0.5 * path[-1] + 0.3 * math.sin(path[-2]) + 0.1 * p[0])
    return path[-1] + path[5]


def series_until_small(p):
    total, term, n = 0.0, 1.0, 0
    while abs(term) > 1e-15:
        total, n = total + term, n + 1
        term *= p[0] * p[1] / n
    return total


def best_so_far(p):
    best = None
    for knot in KNOTS:
        miss = (knot - p[0]) ** 2 + p[1] * knot
        if best is None or miss < best:
            best = miss
    return best


def histogram(p):
    bins = [0.0] * 12
    for x in SERIES:
        place = min(max(int(6 + 3 * p[0] * x), 0), 11)
        bins[place] += p[1] * x
    return sum(k * b * b for k, b in enumerate(bins))


def with_numpy(p):
    y = np.array([p[0], p[1]])
    turn = np.array([[0.0, 1.0], [-1.0, -0.1]])
    while np.linalg.norm(y) > 0.2:
        y = y + 0.05 * (turn @ y)
    return y @ y + y[0]


def with_a_zeroed_array(p):
    u = np.zeros(20, dtype=object)
    u[10] = p[0]
    for _ in range(150):
        u[1:-1] = u[1:-1] + 0.1 * p[1] ** 2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u[7]


def state_in_a_dict(p):
    stock = {"level": 5 + p[0], "cost": 0.0}
    for demand in SERIES:
        stock["level"] -= 1 + demand
        if stock["level"] < 2:
            stock["level"] += 6 + p[1]
            stock["cost"] += 3
        stock["cost"] += 0.1 * stock["level"]
    return stock["cost"]


Point = namedtuple("Point", "x y")


def nearest(p):
    points = [Point(a, b) for a, b in zip(SERIES[:9], OTHER, strict=False)]
    found = min(points, key=lambda q: math.hypot(q.x - p[0], q.y - p[1]))
    return math.hypot(found.x - p[0], found.y - p[1])


def newton(f, slope, x):
    for _ in range(50):
        step = f(x) / slope(x)
        x -= step
        if abs(step) < 1e-13:
            return x
    raise RuntimeError("no root was found")


def nested_solvers(p):
    def slope(x):
        return 3 * x * x + 1

    return sum(newton(lambda x: x**3 + x - c * p[0], slope, p[1]) ** 2 for c in SERIES)  # noqa: B023


def doubled(f):
    @functools.wraps(f)
    def wrapper(*args):
        result = f(*args)
        return 2 * result if result > 0 else result

    return wrapper


@doubled
def decorated(p):
    return p[0] if p[0] > p[1] else p[0] * p[1]


class Piecewise:
    def __init__(self, x):
        self.x = x

    def __add__(self, other):
        return Piecewise(self.x + other.x if self.x > 0 else other.x)

    def __call__(self, y):
        return self.x * y if y < self.x else y


def operators_of_an_object(p):
    return (Piecewise(p[0]) + Piecewise(p[1]))(0.3 * p[0])


class Grid:
    def __init__(self, x):
        self.rows = [[x, x], [x, x]]

    def __setitem__(self, place, x):
        self.rows[place[0]][place[1]] = x

    def __iadd__(self, x):
        self.rows[0][0] += x
        return self


def writes_through_operators(p):
    grid = Grid(p[0])
    if p[0] > 0:
        grid[1, 1] = p[1]
    if p[1] > 0:
        grid += p[1]
    return grid.rows[0][0] * grid.rows[1][1]


FRAME = pd.DataFrame(
    {"rain": SERIES, "wet": np.greater(SERIES, 0), "day": range(150), "kind": list("ab") * 75},
    index=pd.date_range("2020", periods=150),
)


def rows_of_a_frame(p):
    level = 1.0
    for row in FRAME.itertuples():
        level = 0.9 * level + (p[0] * row.rain if row.wet else p[1] * (row.day % 7))
    for rain, day in zip(FRAME.rain, FRAME.day, strict=True):
        level = max(0.99 * level, p[0] * rain * day)
    return level


def rows_with_text_and_dates(p):
    level = 1.0
    for row in FRAME.itertuples():
        level = 0.9 * level + (p[0] * row.rain if row.kind == "a" else p[1])
    for row in FRAME.itertuples():
        level = 0.9 * level + p[0] * row.Index.month
    return level


def writes_and_then_swaps(p):
    first, second = [p[0], 1.0], [p[1], 2.0]
    left, right = np.array(first, dtype=object), np.array(second, dtype=object)
    if p[0] > 0:
        first[0] = left[0] = p[0] * p[1]
        first, second, left, right = second, first, right, left
    return first[0] + 2 * second[0] + 3 * left[0] + 5 * right[0]


def text_and_types(p):
    by_name = {f"k{i}": p[0] * i for i in range(130)}
    total = 0.0
    for i in range(130):
        total += by_name[f"k{i}"]
    for i in range(130):
        total += p[1] * len(str(i))
    for v in [1, 2.5] * 70:
        total += p[0] if type(v) is int else p[1]
    return total


def changes_a_global(p):
    def put(x):
        global SCALE
        SCALE = x

    put(1.0)
    if p[0] > 0:
        put(2.0)
    result = p[1] * SCALE
    put(1.0)
    return result


def power_by_squaring(p):
    n, base, result = int(5 + 2 * p[0]), p[1], 1.0
    while n:
        if n % 2:
            result *= base
        base, n = base * base, n // 2
    return result


def sorted_numbers(p):
    low, middle, high = sorted([p[0], p[1], p[0] * p[1]])
    return low + 2 * middle + math.exp(high)


def bounded_recursion(p, depth=4):
    if depth == 0 or p[0] > 1:
        return p[0] * p[1]
    return bounded_recursion([p[0] + 0.5, p[1] * p[0]], depth - 1)


def counted_where(p):
    above = sum(1 for x in SERIES if x > 0.3 * p[0])
    return sum(x * p[1] for x in SERIES if x > 0.3 * p[0]) / above


PROGRAMS = [
    *(time_warp, two_rows, bisection_in_a_list, search_with_else, bouncing, several_objects),
    *(insertion_sort, trajectory, looks_back, series_until_small, best_so_far, histogram),
    *(with_numpy, with_a_zeroed_array, state_in_a_dict, nearest, nested_solvers, decorated),
    *(operators_of_an_object, power_by_squaring, sorted_numbers, bounded_recursion, counted_where),
    *(writes_through_operators, rows_of_a_frame, rows_with_text_and_dates),
    *(writes_and_then_swaps, text_and_types, changes_a_global),
]
