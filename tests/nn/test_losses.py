import math

import numpy as np
import pandas as pd
import pytest
from scipy import special

import nn
from micrograd import Value, grad, value_and_grad


def test_squared_error_has_the_papers_half():
    assert value_and_grad(nn.squared_error)([1.0, 4.0], [0, 1]) == (5, [1, 3])
    assert nn.squared_error(Value(3), [1]).data == nn.squared_error([3], np.array(1)) == 2
    assert nn.squared_error([3], pd.DataFrame([[1]])) == 2


def test_there_is_no_error_within_the_margin():
    assert value_and_grad(nn.squared_error)([0.8, 0.1, 0.5], [1, 0, 1], margin=0.2) == (
        0.125,
        [0, 0, -0.5],
    )
    assert math.isnan(nn.squared_error(math.nan, 1, margin=0.2))


def test_hinge():
    assert value_and_grad(nn.hinge)([2.0, 0.25, 0.5], [1, 1, -1]) == (2.25, [0, -1, 1])


@pytest.mark.parametrize("logit", [-800.0, -45.0, 0.0, 1.5, 45.0, 800.0])
@pytest.mark.parametrize("target", [0, 0.25, 1])
def test_binary_cross_entropy_takes_any_logit(logit, target):
    value = -target * special.log_expit(logit) - (1 - target) * special.log_expit(-logit)
    slope = (1 - target) * special.expit(logit) - target * special.expit(-logit)
    got = value_and_grad(nn.binary_cross_entropy)(logit, target)
    assert got == pytest.approx((value, slope), rel=1e-14, abs=0)


@pytest.mark.parametrize(
    "logits", [[0.5, -1.0, 2.0], [1000.0, 999.0, -1000.0], [-math.inf, 0.0, 0.0]]
)
def test_cross_entropy_and_softmax_take_any_logits(logits):
    shares = special.softmax(logits)
    assert nn.softmax(logits) == pytest.approx(shares, rel=1e-14)
    assert nn.cross_entropy(logits, 1) == pytest.approx(-math.log(shares[1]), rel=1e-14)
    assert grad(nn.cross_entropy)(logits, 1) == pytest.approx(shares - [0, 1, 0], rel=1e-14)
    slopes = grad(lambda z: nn.softmax(z)[1])(logits)
    assert slopes == pytest.approx(shares[1] * ([0, 1, 0] - shares), rel=1e-14)


def test_a_confident_right_answer_keeps_its_small_loss():
    assert nn.cross_entropy([50.0, 5.0], 0) == pytest.approx(math.exp(-45), rel=1e-14, abs=0)


@pytest.mark.parametrize(
    ("loss", "output", "target", "fix"),
    [
        (nn.squared_error, [1, 2], 1, r"2 output\(s\), but the target has 1"),
        (nn.squared_error, 1, {0: 5}, "not a dict"),
        (nn.squared_error, 1, "5", "Convert text"),
        (nn.hinge, 1, 0, r"2\*y - 1"),
        (nn.binary_cross_entropy, 1, -1, r"\(y \+ 1\) / 2"),
        (nn.cross_entropy, 1, 0, "binary_cross_entropy"),
        (nn.cross_entropy, [1, 2], [0, 1], "one-hot"),
        (nn.cross_entropy, [1, 2], 2, "from 0 to 1"),
        (nn.cross_entropy, [1, 2], -1, "from 0 to 1"),
    ],
)
def test_a_wrong_target_gets_the_fix(loss, output, target, fix):
    with pytest.raises((TypeError, ValueError, IndexError), match=fix):
        loss(output, target)
