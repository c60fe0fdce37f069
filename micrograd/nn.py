"""Makes `micrograd.nn` the top-level `nn` package.

`from nn import *` would pick up a user's own nn.py, so this loads the package's files by location.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nn._public import *  # noqa: F403
    from nn._public import MLPClassifier as MLPClassifier
    from nn._public import MLPRegressor as MLPRegressor
else:
    __path__ = [os.path.join(os.path.dirname(os.path.dirname(__file__)), "nn")]
    from micrograd.nn._public import *  # noqa: F403
    from micrograd.nn._public import __all__, __getattr__  # noqa: F401
