"""Import what only an optional extra installs."""

import importlib
from types import ModuleType


def can_install(package: str) -> bool:
    """Whether the extras bring this package on this platform."""
    from . import wheels

    return package not in wheels.lacking(*wheels.here())


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say in one line how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("sklearn", "scikit-learn")
        fix = f'in the micrograd folder, run pip install ".[{extra}]"'
        if not can_install(package):
            fix = 'no extra can install it on this platform. See "Platforms" in docs/limits.md'
        raise ImportError(f"{purpose} needs {package}: {fix}") from error
