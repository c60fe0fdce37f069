"""The public names of `nn`."""

from micrograd import Value

from . import plot
from ._initial import uniform
from ._layers import MLP, Embedding, Layer, Neuron, Sequential
from ._losses import binary_cross_entropy, cross_entropy, hinge, softmax, squared_error
from ._module import Module
from ._optimizers import SGD, Adam
from ._storage import load, save
from ._torch import to_torch
from ._training.eager import DivergenceError
from ._training.fit import History, fit, predict

__all__ = [
    "MLP", "SGD", "Adam", "DivergenceError", "Embedding", "History", "Layer", "Module", "Neuron",
    "Sequential", "Value", "binary_cross_entropy", "cross_entropy", "fit", "hinge", "load", "plot",
    "predict", "save", "softmax", "squared_error", "to_torch", "uniform",
]  # fmt: skip
