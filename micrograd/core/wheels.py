"""Which optional packages pip can install here without building them from source.

.ci/hatch_build.py reads this file before the project is installed, so it imports no other of ours.
"""

import platform
import sys
from typing import NamedTuple


class Platform(NamedTuple):
    system: str  # as in sys.platform, or "musl" for a Linux without glibc
    machine: str
    python: tuple[int, int]
    is_free_threaded: bool = False


def here() -> Platform:
    import sysconfig

    is_musl = sys.platform == "linux" and platform.libc_ver()[0] != "glibc"
    return Platform(
        "musl" if is_musl else sys.platform,
        platform.machine() if sys.maxsize > 2**32 else "32-bit",
        sys.version_info[:2],
        bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    )


_ALL = {"numpy", "scipy", "llvmlite", "hypothesis", "matplotlib", "pygraphviz", "scikit-learn"}


def lacking(system: str, machine: str, python: tuple[int, int], is_free_threaded: bool) -> set[str]:
    """The packages of `all` that have no wheel there. .ci/wheels checks this against PyPI."""
    if is_free_threaded and python < (3, 14):
        return _ALL
    threaded = {"pygraphviz"} if is_free_threaded else set()
    match system, machine:
        case ("linux", "x86_64" | "aarch64") | ("darwin", "arm64") | ("win32", "AMD64"):
            return threaded
        case "darwin", "x86_64" if not is_free_threaded:
            return {"llvmlite"} if python >= (3, 14) else set()
        case "win32", "ARM64" if not is_free_threaded:
            return {"pygraphviz", "llvmlite"} if python < (3, 12) else {"pygraphviz"}
        case "musl", "x86_64":
            return {"llvmlite", "pygraphviz", "scikit-learn"}
        case "musl", "aarch64":
            return {"llvmlite", "pygraphviz", "scikit-learn", "matplotlib"}
    return _ALL
