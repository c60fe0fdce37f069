"""The `autograd` package, which also records a graph at each call."""

import autograd
import autograd.numpy as np
import workloads as w
from worker import per_call


def gradient(_):
    f = autograd.value_and_grad(lambda x, y, z: w.expression(np, x, y, z), (0, 1, 2))
    value, slopes = f(*w.POINT)
    return [value, *slopes], per_call(lambda: f(*w.POINT), 300)
