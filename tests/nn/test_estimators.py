import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, neural_network
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import nn


@parametrize_with_checks([nn.MLPClassifier((20,), max_iter=400), nn.MLPRegressor((20,))])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.long
def test_a_search_over_a_pipeline_on_a_frame_with_text_labels():
    iris = datasets.load_iris(as_frame=True)
    labels = iris.target.map(dict(enumerate(iris.target_names)))
    pipeline = make_pipeline(StandardScaler(), nn.MLPClassifier(8, random_state=0))
    grid = {"mlpclassifier__learning_rate_init": [1e-6, 0.03], "mlpclassifier__alpha": [0, 0.1]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=3, n_jobs=2)
    search.fit(iris.data, labels)
    assert search.best_params_["mlpclassifier__learning_rate_init"] == 0.03
    assert search.best_score_ > 0.93
    copy = pickle.loads(pickle.dumps(search))
    assert copy.predict(iris.data.iloc[::50]).tolist() == ["setosa", "versicolor", "virginica"]
    assert (copy.predict_proba(iris.data) == search.predict_proba(iris.data)).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("alpha", [0, 30])
def test_alpha_means_what_it_does_in_scikit_learn(alpha):
    X, y = datasets.load_diabetes(return_X_y=True)
    X, y = scale(X[:, :4]), scale(y)
    options = {"alpha": alpha, "solver": "sgd", "batch_size": 442, "learning_rate_init": 0.1}
    theirs = neural_network.MLPRegressor(
        hidden_layer_sizes=(), n_iter_no_change=200, **options
    ).fit(X, y)
    assert_allclose(
        nn.MLPRegressor((), **options).fit(X, y).predict(X), theirs.predict(X), atol=1e-3
    )


def test_early_stopping():
    X, y = datasets.load_digits(return_X_y=True)
    X, unseen, y, labels = train_test_split(X / 16, y, random_state=0)
    options = {"learning_rate_init": 0.02, "n_iter_no_change": 4, "random_state": 0}
    model = nn.MLPClassifier(32, early_stopping=True, **options).fit(X, y)
    assert model.n_iter_ == np.argmin(model.history_.validation_loss) + 1 + 4
    assert model.score(unseen, labels) > 0.95


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "gelu"}, {"solver": "lbfgs"}, {"alpha": -1}, {"max_iter": 0},
        {"batch_size": "all"}, {"hidden_layer_sizes": (4, 0)}, {"learning_rate_init": -1},
    ],
)  # fmt: skip
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        nn.MLPRegressor(**options).fit([[0], [1]], [0, 1])
