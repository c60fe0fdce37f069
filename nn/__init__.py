"""Layered networks on micrograd. No derivative is written in this package.

The classes have one home, `micrograd.nn`, so that every way of importing them gives the same ones.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
    from ._public import MLPClassifier as MLPClassifier
    from ._public import MLPRegressor as MLPRegressor
else:
    from micrograd.nn import *  # noqa: F403
    from micrograd.nn import __all__, __getattr__  # noqa: F401
