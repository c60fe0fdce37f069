"""What to write in place of what cannot work on Values. No advice here drops a gradient."""

from __future__ import annotations

import re
import sys
import traceback

from ..core.reals import KEEP_VALUES
from ..core.source import SourceLine, is_users, last_line, user_line

_BUILD = (
    "NumPy does not hand over an array that np.array or np.asarray built from Values. Build it "
    "with np.stack([a, b]) or np.block([[a, b], [c, d]]), and use np.asanyarray(x) or x.copy()."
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
        "Solve on the numbers, and give the root its gradient with micrograd.implicit: "
        "micrograd.implicit(lambda x: f(x, a), brentq(f, low, high, args=(micrograd.plain(a),))). "
        "To compile, write the solver as a loop."
    ),
    r"scipy\.integrate": "Use np.trapezoid, or write the steps as a loop.",
    r"scipy\.interpolate": "Use np.interp or np.polyval.",
    r"numpy\.take$": "Write table[i].",
    r"piecewise": "Use np.select or np.where.",
}

_NEEDS_FLOATS = re.compile(
    r"dtype\('O'\)|'numpy\.object_'>|ObjectDType|dtype[ =]object|object (arrays?|dtype|type)"
    r"|not supported for the input types|loop of ufunc does not support|No loop matching"
    r"|arrays used as indices must be|interpret 'Value|'(Value|Condition)' object"
    r"|'(float|int)' object has no attribute '(arctan2|hypot|fmod)'",
    re.IGNORECASE,
)
_IS_COMPLEX = re.compile(
    r"'complex' and '(Value|Condition)'|'(Value|Condition)' and 'complex'|number, not complex"
)
_UFUNC = re.compile(r"ufunc '?(\w+)'?(?<!does)(?: not| input|$)|no callable (\w+) method")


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
    line, text, name = last_line(error), str(error), _library_call(error)
    if _IS_COMPLEX.search(text):
        return unsupported("A complex number", line)
    if not (needs_floats(error) or KEEP_VALUES in text):
        return None
    if not name and (ufunc := _UFUNC.search(text)):
        name = ufunc[1] or ufunc[2]
        is_numpys = hasattr(sys.modules.get("numpy"), name)
        name = f"{'numpy' if is_numpys else 'scipy.special'}.{name}"
    if name:
        return unsupported(name, line, _BUILD if name.startswith("numpy") else _OWN)
    if KEEP_VALUES in text:
        return None if str(line) in text else Unsupported.at(line, *text.split(". ", 1))
    return None


def _library_call(error: BaseException) -> str:
    """The function of NumPy or SciPy that the user's last line called, if it is in Python."""
    name = ""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module, function = str(frame.f_globals.get("__name__")), frame.f_code.co_name
        package, _, rest = module.partition(".")
        if is_users(module):
            name = ""
        elif not name and package in ("numpy", "scipy") and not rest.startswith("_lib"):
            part = rest.partition(".")[0]
            is_public = part and not part.startswith("_") and part != "lib"
            name = ".".join([package, *[part] * bool(is_public), function.strip("_")])
    return name
