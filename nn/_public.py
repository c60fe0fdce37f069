"""The public names of `nn`."""

from typing import TYPE_CHECKING, Any

from micrograd import Value
from micrograd.core.extras import require

from . import plot
from ._dropout import Dropout, training
from ._initial import uniform
from ._layers import MLP, Embedding, Layer, Neuron, Sequential
from ._losses import binary_cross_entropy, cross_entropy, hinge, softmax, squared_error
from ._module import Module
from ._optimizers import SGD, Adam
from ._storage import load, save
from ._torch import to_torch
from ._training.eager import DivergenceError
from ._training.fit import fit
from ._training.job import History
from ._training.predict import predict

__all__ = [
    "MLP", "SGD", "Adam", "DivergenceError", "Dropout", "Embedding", "History", "Layer", "Module",
    "Neuron", "Sequential", "Value", "binary_cross_entropy", "cross_entropy", "fit", "hinge",
    "load", "plot", "predict", "save", "softmax", "squared_error", "to_torch", "training",
    "uniform",
]  # fmt: skip

# These two need scikit-learn, so they load on first use, and `import *` leaves them out.
if TYPE_CHECKING:
    from ._estimators import MLPClassifier as MLPClassifier
    from ._estimators import MLPRegressor as MLPRegressor
else:

    def __getattr__(name: str) -> Any:
        if name not in ("MLPClassifier", "MLPRegressor"):
            raise AttributeError(f"module 'nn' has no attribute {name!r}")
        require("sklearn", "all", f"nn.{name}")
        from . import _estimators

        return getattr(_estimators, name)
