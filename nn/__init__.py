"""Layered networks on micrograd. No derivative is written in this package.

The classes have one home, `micrograd.nn`, so that every way of importing them gives the same ones.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    from micrograd.nn import *  # noqa: F403
    from micrograd.nn import __all__  # noqa: F401
