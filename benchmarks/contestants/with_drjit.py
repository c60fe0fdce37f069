"""Dr.Jit in float64 on its LLVM backend, with the data already in its own arrays."""

import math
import sys

import drjit as dr
import numpy as np
import workloads as w
from drjit.llvm.ad import Bool, Float64
from worker import quickest

from benchmarks import programs

if not dr.has_backend(dr.JitBackend.LLVM) or dr.detail.llvm_version()[0] < 19:
    sys.exit(
        "Dr.Jit found no LLVM, or one older than 19. Install LLVM 19 (libllvm19 on Debian) and set "
        "DRJIT_LIBLLVM_PATH to its shared library, such as libLLVM-19.so."
    )


def _value_and_grad(f, *inputs):
    inputs = [Float64(x) for x in inputs]  # the same memory, with no gradient from the last call
    dr.enable_grad(inputs)
    value = f(*inputs)
    dr.backward(value)
    results = dr.detach(value), [dr.grad(x) for x in inputs]
    dr.eval(results)
    dr.sync_thread()
    return results


def _correction(anomaly, phase, eccentricity):
    sine, cosine = dr.sincos(anomaly)
    return (anomaly - eccentricity * sine - phase) / (1 - eccentricity * cosine)


@dr.syntax
def _anomaly(phase, eccentricity):
    anomaly = dr.select(eccentricity < 0.8, phase, math.pi)
    correction = dr.ones(Float64, dr.width(phase))
    while dr.hint(abs(correction) >= 1e-12, max_iterations=12):  # sizes reverse mode's storage
        correction = _correction(anomaly, phase, eccentricity)
        anomaly = anomaly - correction
    return anomaly


def _orbit(phase, eccentricity):
    return dr.cos(_anomaly(phase, eccentricity)) - eccentricity


def _orbit_at_the_root(phase, eccentricity):
    """One more Newton step from the root has the root's derivatives, so the loop needs none."""
    root = _anomaly(dr.detach(phase), dr.detach(eccentricity))
    return dr.cos(root - _correction(root, phase, eccentricity)) - eccentricity


def _kepler(*columns):
    inputs = [Float64(column) for column in columns]
    return [lambda f=f: _value_and_grad(f, *inputs) for f in (_orbit, _orbit_at_the_root)]


def _barrier(market, draws):
    columns = [Float64(column) for column in np.ascontiguousarray(draws.T)]

    def log_returns(sigma, interest):
        drift, scale = (interest - sigma * sigma / 2) / len(columns), sigma * len(columns) ** -0.5
        return (drift + scale * draw for draw in columns)

    def payoff(price, interest, out):
        return dr.select(out, 0, dr.maximum(price - programs.STRIKE, 0) * dr.exp(-interest))

    def by_steps(price, sigma, interest):
        out = Bool(False)
        for change in log_returns(sigma, interest):
            price = price * dr.exp(change)
            out |= price < programs.KNOCK_OUT
        return payoff(price, interest, out)

    def in_logs(price, sigma, interest):
        path, lowest = Float64(0), Float64(math.inf)
        for change in log_returns(sigma, interest):
            path = path + change
            lowest = dr.minimum(lowest, dr.detach(path))
        return payoff(price * dr.exp(path), interest, price * dr.exp(lowest) < programs.KNOCK_OUT)

    def run(f):
        # A copy for each path keeps their gradients apart. `opaque` stops constant folding.
        spread = [dr.opaque(Float64, x) + dr.zeros(Float64, len(draws)) for x in market]
        return _value_and_grad(f, *spread)

    return [lambda f=f: run(f) for f in (by_steps, in_logs)]


def _contestant(row, with_shortcut):
    literal, shortcut = {"kepler": _kepler, "barrier": _barrier}[row](*programs.arguments(row))
    run, measure = quickest([shortcut if with_shortcut else literal])
    value, slopes = run()
    return w.checked_numbers(value.numpy(), tuple(x.numpy() for x in slopes)), measure


def program(row):
    return _contestant(row, with_shortcut=True)


def literal_program(row):
    return _contestant(row, with_shortcut=False)


def curve(_):
    xs = Float64(w.CURVE_XS)

    def slopes():
        spread = [
            dr.opaque(Float64, x) + dr.zeros(Float64, len(xs)) for x in w.CURVE_POINT.tolist()
        ]
        dr.enable_grad(spread)
        dr.backward(w.curve(dr, spread, xs))
        found = [dr.grad(x) for x in spread]
        dr.eval(found)
        dr.sync_thread()
        return found

    run, measure = quickest([slopes])
    return [abs(column.numpy()).sum() for column in run()], measure
