"""Import what only an optional extra installs."""

import importlib
from types import ModuleType


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say in one line how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}: in the micrograd folder, run "
            f'pip install ".[{extra}]"'
        ) from error
