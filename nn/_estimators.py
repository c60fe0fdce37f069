"""`MLP` and `fit` as scikit-learn estimators. Only the users of these load this file."""

# mypy: disable-error-code="misc"
from __future__ import annotations

import functools
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from micrograd import relu, sigmoid, tanh

from ._initial import Init
from ._layers import MLP, as_count
from ._losses import cross_entropy, penalized, squared_error
from ._optimizers import SGD, Adam, setting
from ._training.fit import fit
from ._training.predict import outputs

_ACTIVATIONS = {"identity": None, "logistic": sigmoid, "tanh": tanh, "relu": relu}


def _glorot(widths: list[int], seed: int) -> Init:
    """First weights in the range that scikit-learn uses, so that its settings suit ours."""
    layers = [np.full((m + 1) * n, np.sqrt(6 / (m + n))) for m, n in pairwise(widths)]
    limits = np.concatenate(layers)
    draws = iter(np.random.default_rng(seed).uniform(-limits, limits).tolist())
    return lambda rng, fan_in: next(draws)


class _Network(BaseEstimator):
    """What the two share: the options, which have scikit-learn's names, and the call of `fit`."""

    model_: MLP

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0,
        batch_size: int | str = "auto",
        learning_rate_init: float = 0.001,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        verbose: bool = False,
        momentum: float = 0.9,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
    ) -> None:
        self.hidden_layer_sizes, self.activation = hidden_layer_sizes, activation
        self.solver, self.alpha, self.batch_size = solver, alpha, batch_size
        self.learning_rate_init, self.max_iter, self.shuffle = learning_rate_init, max_iter, shuffle
        self.random_state, self.verbose, self.momentum = random_state, verbose, momentum
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.n_iter_no_change = n_iter_no_change

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _checked(self, X: Any, y: Any, **options: Any) -> Any:
        """The data of a new fit. If that fails, the last model must not pass for its result."""
        if self.__sklearn_is_fitted__():
            del self.model_
        return validate_data(self, X, y, accept_sparse="csr", **options)

    def _fit(self, X: Any, y: Any, width: int, loss: Any, strata: Any = None) -> Any:
        if self.activation not in _ACTIVATIONS:
            raise ValueError(f"activation is one of {[*_ACTIVATIONS]}, not {self.activation!r}")
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        validation = None
        if self.early_stopping:
            X, X_held, y, y_held = train_test_split(
                X, y, test_size=self.validation_fraction, stratify=strata, random_state=seed
            )
            validation = X_held, y_held
        batch_size = 200 if self.batch_size == "auto" else as_count(self.batch_size, "batch_size")
        sizes = np.ravel(self.hidden_layer_sizes)
        hidden = [as_count(n, "Each of hidden_layer_sizes") for n in sizes]
        init = _glorot([X.shape[1], *hidden, width], seed)
        activation = _ACTIVATIONS[self.activation]
        model = MLP(X.shape[1], [*hidden, width], activation=activation, init=init)
        if alpha := setting(self.alpha, "alpha"):
            weights = [w for layer in model.layers for neuron in layer.neurons for w in neuron.w]
            strength = alpha / min(batch_size, len(y))
            loss = functools.partial(penalized, loss=loss, weights=weights, strength=strength)
        history = fit(
            model,
            X,
            y,
            loss=loss,
            optimizer=self._optimizer(model),
            epochs=as_count(self.max_iter, "max_iter"),
            batch_size=batch_size,
            validation=validation,
            patience=as_count(self.n_iter_no_change, "n_iter_no_change") if validation else None,
            shuffle=self.shuffle,
            seed=seed,
            progress=bool(self.verbose),
        )
        self.model_, self.history_ = model, history
        self.loss_curve_, self.loss_ = history.loss, history.loss[-1]
        self.n_iter_ = len(history.loss)
        return self

    def _optimizer(self, model: MLP) -> Any:
        weights, lr = model.parameters(), setting(self.learning_rate_init, "learning_rate_init")
        if self.solver == "adam":
            return Adam(weights, lr, (self.beta_1, self.beta_2), self.epsilon)
        if self.solver == "sgd":
            return SGD(weights, lr, self.momentum)
        raise ValueError(f"solver is 'adam' or 'sgd', not {self.solver!r}")

    def _outputs(self, X: Any) -> Any:
        check_is_fitted(self)
        # scikit-learn's check takes as long as the arithmetic, so a plainly good array skips it.
        is_plain = type(X) is np.ndarray and X.dtype == float and X.size and np.isfinite(X).all()
        has_names = hasattr(self, "feature_names_in_")
        if has_names or not (is_plain and X.shape[1:] == (self.n_features_in_,)):
            X = validate_data(self, X, accept_sparse="csr", reset=False)
        return np.asarray(outputs(self.model_, X))


class MLPClassifier(ClassifierMixin, _Network):
    """An `MLP` with an output for each class, trained on `cross_entropy`. It is in `model_`."""

    def fit(self, X: Any, y: Any) -> Any:
        """Train a new network. The labels may be numbers or text."""
        X, y = self._checked(X, y)
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to tell apart")
        return self._fit(X, indices, len(self.classes_), cross_entropy, strata=y)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        indices = self._outputs(X).argmax(axis=1)
        return self.classes_[indices]

    def predict_proba(self, X: Any) -> Any:
        """For each row, the probability of each of `classes_`."""
        return softmax(self._outputs(X), axis=1)


class MLPRegressor(RegressorMixin, _Network):
    """An `MLP` with an output for each target, trained on `squared_error`. It is in `model_`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Any:
        """Train a new network on one column of targets, or on several."""
        X, y = self._checked(X, y, multi_output=True, y_numeric=True)
        return self._fit(X, y, y.shape[1] if y.ndim > 1 else 1, squared_error)

    def predict(self, X: Any) -> Any:
        """A number for each row or, with several targets, a row of them."""
        return self._outputs(X)
