"""What to write in place of what cannot work on Values. No advice here drops a gradient."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterable
from types import FrameType

from ..core.reals import KEEP_VALUES
from ..core.source import SourceLine, is_users, last_line, user_line

_BUILD = (
    "NumPy does not hand over an array that np.array or np.asarray built from Values. Build it "
    "with np.stack([a, b]) or np.block([[a, b], [c, d]]), and use np.asanyarray(x) or x.copy(). "
    "For a column of a frame, take np.stack(column)."
)
_OWN = "Write it with the functions that do, or declare it and its slopes with micrograd.primitive."
_COMPLEX = "Keep the real and imaginary parts as two numbers: abs(a + 1j * b) is np.hypot(a, b)."

# By a pattern for the function's name. The first that fits is given.
_FIXES = {
    r"complex|fft|numpy\.(angle|roots)": _COMPLEX,
    r"linalg\.(eig|svd|pinv|cond|matrix_rank)": (
        "Use np.linalg.slogdet, cholesky, solve or lstsq if one will do. Or write the power "
        "iteration as a loop: v = A @ v / np.linalg.norm(A @ v), and then v @ A @ v."
    ),
    r"scipy\.linalg": (
        "Use np.linalg: solve, inv, det, slogdet, cholesky (the lower factor), qr, lstsq or norm. "
        "solve_triangular(L, b) is np.linalg.solve(L, b), and cho_solve((L, True), b) is "
        "np.linalg.solve(L.T, np.linalg.solve(L, b))."
    ),
    r"logsumexp": "Write np.logaddexp.reduce(x, axis=None), or name an axis.",
    r"softmax": "log_softmax(x) is x - np.logaddexp.reduce(x), and softmax is np.exp of that.",
    r"scipy\.stats": (
        "Write the formula, with gammaln, betaln, xlogy, ndtr or log_ndtr from scipy.special. With "
        "z = (x - loc) / scale, norm.logpdf is -z**2 / 2 - np.log(scale * np.sqrt(2 * np.pi)), and "
        "norm.cdf is ndtr(z)."
    ),
    r"scipy\.optimize": (
        "To compile, write the solver as a loop. Otherwise solve on the numbers, and give the root "
        "its gradient: "
        "micrograd.implicit(lambda x: f(x, a), brentq(f, low, high, args=(micrograd.plain(a),)))."
    ),
    r"scipy\.sparse": (
        "For A @ x, write A.toarray() @ x. If A is large: y = np.zeros_like(x, shape=A.shape[0]); "
        "c = A.tocoo(); np.add.at(y, c.row, c.data * x[c.col])."
    ),
    r"scipy\.spatial": "cdist(a, b) is np.linalg.norm(a[:, None] - b, axis=-1).",
    r"scipy\.integrate": "Use np.trapezoid, or write the steps as a loop.",
    r"scipy\.interpolate": "Use np.interp or np.polyval.",
    r"numpy\.take$": "Write table[i].",
    r"numpy\.ma\.": "Mark the gaps with nan, by .filled(np.nan), and use np.nanmax and its kin.",
    r"polymul": "Use np.convolve.",
    r"piecewise": "Use np.select or np.where.",
}

_NEEDS_FLOATS = re.compile(
    r"dtype\('O'\)|'numpy\.object_'>|ObjectDType|dtype[ =]object|object (arrays?|dtype|type)"
    r"|not supported for the input types|loop of ufunc does not support|No loop matching"
    r"|not a proper array of floats|must be real numbers"
    r"|'Value' and 'str'|float: '\?'|interpret 'Value|arrays used as indices"
    r"|'(Value|Condition)' object|'(float|int)' object has no attribute '(arctan2|hypot|fmod)'",
    re.IGNORECASE,
)
_IS_COMPLEX = re.compile(
    r"'complex' and '(Value|Condition)'|'(Value|Condition)' and 'complex'|number, not complex"
)
_IS_BITWISE = re.compile(r"for (unary ~|&|\||<<|>>): .*'Value'")
_UFUNC = re.compile(
    r"ufunc '(\w+)'|for ufunc (\w+)|callable (\w+) method|'(?:float|int)'.* '(\w+)'"
)
_WRAPPERS = (
    "._util",
    "._array_api",
    "._ufunc_config",
    "._support_alternative_backends",
    ".deprecation",
)
_BRANCHES = "code that cannot be rewritten branches"  # what a trace says


class Unsupported(TypeError):
    """Something of NumPy's or SciPy's that cannot work on Values."""

    @classmethod
    def at(cls, line: SourceLine | None, what: str, fix: str) -> Unsupported:
        return cls(f"{what}.\n  {line}\n{fix}")


def unsupported(name: str, line: SourceLine | None = None, otherwise: str = _OWN) -> Unsupported:
    fix = next((fix for pattern, fix in _FIXES.items() if re.search(pattern, name)), otherwise)
    return Unsupported.at(line or user_line(), f"{name} does not work on these Values", fix)


def needs_floats(error: BaseException) -> bool:
    """Whether this is how NumPy or SciPy says so."""
    return bool(_NEEDS_FLOATS.search(str(error)))


def explained(error: BaseException) -> Unsupported | None:
    """The error with the function, the line and the fix, if a library failed for want of floats."""
    # NumPy, SciPy or a trace may have put the error that says why inside one of its own.
    for cause in filter(None, (error, error.__cause__)):
        if isinstance(cause, Unsupported):
            return cause
        name, is_handed_over = _library_call(_frames(cause))
        if not name:
            name, is_handed_over = _library_call(_frames(error))
        line, text = last_line(cause if _has_users_line(cause) else error), str(cause)
        is_complex, is_refused = _IS_COMPLEX.search(text), KEEP_VALUES in text
        if not name and needs_floats(cause) and (ufunc := _UFUNC.search(text)):
            return unsupported(ufunc_name("".join(ufunc.groups(""))), line, _BUILD)
        if name and (needs_floats(cause) or is_complex or is_refused or _BRANCHES in text):
            is_built = name.startswith("numpy") and not is_handed_over
            return unsupported(name, line, _BUILD if is_built else _OWN)
        if is_complex:
            return unsupported("Arithmetic with a complex number", line)
        if _IS_BITWISE.search(text):
            fix = "A Value has no bits. Write n % 2 for n & 1, and n // 2 for n >> 1."
            return Unsupported.at(line, "This works on the bits of a number", fix)
        if is_refused and str(line) not in text:
            what, fix = text.split(". ", 1)
            return Unsupported.at(line, what, fix)
    return None


def refusal_of_a_solver() -> Unsupported | None:
    """The error to end with, if one of SciPy's solvers is asking a Value for a float just now.

    Their C code goes on after an error, so what comes of it is any other error, or a wrong answer.
    """
    caller = sys._getframe(2)
    if not _module(caller).startswith(("scipy.optimize", "scipy.integrate")):
        return None
    stack = [frame for frame, _ in traceback.walk_stack(caller)]
    return unsupported(_library_call(reversed(stack))[0])


def ufunc_name(name: str) -> str:
    return f"{'numpy' if hasattr(sys.modules['numpy'], name) else 'scipy.special'}.{name}"


def _frames(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _has_users_line(error: BaseException) -> bool:
    return any(is_users(_module(frame)) for frame in _frames(error))


def _library_call(frames: Iterable[FrameType]) -> tuple[str, bool]:
    """The function of NumPy or SciPy that the user's last line called, if it is in Python.

    Also whether NumPy had handed that call over to us.
    """
    name, is_handed_over = "", False
    for frame in frames:
        module, function = _module(frame), frame.f_code.co_name
        package, part, *_ = *module.split("."), ""
        if is_users(module):
            name, is_handed_over = "", False
        elif (
            (not name or (part == "ma" and ".ma." not in name))
            and package in ("numpy", "scipy")
            and not module.endswith(_WRAPPERS)
        ):
            is_public = part != "lib" and not part.startswith("_")
            name = ".".join([package, *[part] * is_public, function.strip("_")])
        is_handed_over = is_handed_over or (not name and function == "function_on_values")
    return name, is_handed_over
