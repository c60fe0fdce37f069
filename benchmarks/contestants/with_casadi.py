"""CasADi, with generated C where there is a compiler, called through its buffer interface."""

import os
import shutil

import casadi as ca
import numpy as np
import workloads as w
from worker import per_call

JIT = {"jit": True, "compiler": "shell", "jit_options": {"flags": ["-O3", "-march=native"]}}
JIT = JIT if shutil.which("gcc") else {}
IN_USE = []  # a buffer holds bare pointers, so its arrays must be kept alive


def _buffered(function, *inputs):
    """(run, arrays of inputs, arrays of results): CasADi's way to call with no conversions."""
    buffer, run = function.buffer()
    inputs = [np.array(x, dtype=float) for x in inputs]
    results = [np.zeros(function.nnz_out(i)) for i in range(function.n_out())]
    for i, array in enumerate(inputs):
        buffer.set_arg(i, memoryview(array))
    for i, array in enumerate(results):
        buffer.set_res(i, memoryview(array))
    IN_USE.append((buffer, inputs, results))
    return run, inputs, results


def _value_and_gradient(p, value, options):
    return ca.Function("f", [p], [ca.vertcat(value, ca.gradient(value, p))], options)


def gradient(_):
    p = ca.SX.sym("p", 3)
    f = _value_and_gradient(p, w.expression(ca, p[0], p[1], p[2]), JIT)
    run, inputs, (result,) = _buffered(f, w.POINT)

    def call():  # floats in and floats out, as for the others
        inputs[0][:] = w.POINT
        run()
        return result.tolist()

    return call(), per_call(call, 100_000)


def plain_gradient(_):
    """The call that CasADi's manual teaches, with no C compiler and no buffers."""
    p = ca.SX.sym("p", 3)
    f, point = _value_and_gradient(p, w.expression(ca, p[0], p[1], p[2]), {}), ca.DM(w.POINT)
    return f(point).elements(), per_call(lambda: f(point), 10_000)


def fit(row):
    """Only the 6-2-1 network is small enough to unroll over its cases."""
    net = w.NETS[row]
    X, Y, layers = w.net_data(net)
    first = np.concatenate([a.ravel(order="F") for layer in layers for a in layer])
    p, change, data = ca.SX.sym("p", 17), ca.SX.sym("change", 17), ca.SX.sym("data", 64, 7)
    hidden = 1 / (
        1 + ca.exp(-(data[:, :6] @ ca.reshape(p[:12], 6, 2) + ca.repmat(p[12:14].T, 64, 1)))
    )
    loss = 0.5 * ca.sumsqr(1 / (1 + ca.exp(-(hidden @ p[14:16] + p[16]))) - data[:, 6]) / 64
    new = net.momentum * change - net.lr * ca.gradient(loss, p)
    step = ca.Function("step", [ca.vertcat(p, change), data], [ca.vertcat(p + new, new), loss])
    state, steps = ca.MX.sym("state", 34), 100
    cases = ca.MX.sym("cases", 64, 7)
    states, losses = step.mapaccum(steps)(state, cases)
    train = ca.Function("train", [state, cases], [states[:, -1], losses], JIT)
    run, _, results = _buffered(train, [*first, *0 * first], np.column_stack([X, Y]).ravel("F"))
    run()
    whole = per_call(run, 500)
    return [results[1][w.CHECKED_EPOCHS - 1]], lambda: whole() / steps


def ode(row):
    def unrolled():
        p = ca.SX.sym("p", 4)
        return _value_and_gradient(p, w.ode([p[i] for i in range(4)]), {})

    def folded():
        state, p = ca.SX.sym("state", 6), ca.MX.sym("p", 4)
        moved = ca.vertsplit(state)
        for _ in range(100):
            moved[:2] = w.euler_step(*moved)
        stretch = ca.Function("stretch", [state], [ca.vertcat(*moved)])
        end = ca.vertcat(10, 5, p)
        for _ in range(w.ODE_STEPS // 100):
            end = stretch(end)
        return _value_and_gradient(p, end[0] + end[1], JIT)

    run, _, (result,) = _buffered(unrolled() if row == "ode_build" else folded(), w.ODE_POINT)
    run()
    return result, per_call(unrolled, 1) if row == "ode_build" else per_call(run, 200)


def curve(_):
    p, x = ca.SX.sym("p", 4), ca.SX.sym("x")
    one = ca.Function("one", [p, x], [ca.gradient(w.curve(ca, p, x), p)])
    point, xs = ca.MX.sym("point", 4), ca.MX.sym("xs", 1, 10_000)
    some = ca.Function(
        "some", [point, xs], [one.map(10_000, [True, False], [False])(point, xs)], JIT
    )
    every = some.map(len(w.CURVE_XS) // 10_000, "thread", os.cpu_count())
    run, _, (result,) = _buffered(
        every, np.tile(w.CURVE_POINT, len(w.CURVE_XS) // 10_000), w.CURVE_XS
    )
    run()
    return abs(result.reshape(-1, 4)).sum(axis=0), per_call(run, 20)


def job(_):
    """The ordinary call, whose result is left as CasADi's own sparse matrix."""
    sightings, point = w.bundle_data()
    x, point = ca.SX.sym("x", len(point)), ca.DM(point)
    residuals = ca.vertcat(*w.bundle(ca, sightings, ca.vertsplit(x)))
    f = ca.Function("f", [x], [ca.jacobian(residuals, x)], {"cse": True})
    return abs(f(point).full()).sum(axis=0), per_call(lambda: f(point), 200)
