import numpy as np
import pytest
from micrograd.nn._module import assign

import nn
from micrograd import Value


class Bag(nn.Module):
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Frozen(nn.Neuron):
    def parameters(self):
        return [self.b]


def test_weights_are_found_wherever_they_are_kept_and_each_once():
    a, b, c, d = map(Value, range(4))
    unit = nn.Neuron(1)
    model = Bag(
        a=a, nested=[(b, a)], table={"c": c, "odd key": unit}, array=np.array([[d]]), again=unit,
        inner=a * 2, data=np.ones(3), name="bag",
    )  # fmt: skip
    assert model.parameters() == [a, b, c, *unit.w, unit.b, d]
    assert [name for name, _ in model.named_parameters()] == [
        "a", "nested.0.0", "table.c", "table.'odd key'.w.0", "table.'odd key'.b", "array.0.0",
    ]  # fmt: skip


def test_numbers_that_a_neuron_was_fed_do_not_become_weights():
    class Remembering(nn.Neuron):
        def __call__(self, x):
            self.last = x
            return super().__call__(x)

    layer = nn.Layer(2, 1)
    layer.neurons = [Remembering(2)]
    layer([1.0, 2.0])
    assert len(layer.parameters()) == 3


def test_keys_that_look_alike_get_their_own_names():
    assert (
        len(
            Bag(
                table={1: Value(1), "1": Value(2), "a.b": Value(3), "a": {"b": Value(4)}}
            ).state_dict()
        )
        == 4
    )


def test_a_child_may_point_at_its_parent():
    class Parent(Bag):
        def parameters(self):
            return self.child.parameters()

    for kind in (Bag, Parent):
        parent = kind(child=Bag(w=Value(1.0)))
        parent.child.parent = parent
        assert parent.parameters() == [parent.child.w]
        assert parent.state_dict() == {"child.w": 1}


def test_a_child_that_lists_its_own_weights_may_point_at_its_parent():
    class Child(Bag):
        def parameters(self):
            return super().parameters()[:1]

    parent = Bag(child=Child(w=Value(1.0), frozen=Value(2.0)), b=Value(3.0))
    parent.child.parent = parent
    assert parent.state_dict() == {"child.w": 1, "b": 3}


def test_every_method_honours_a_modules_own_parameters():
    unit = Frozen(1)
    for model, name in ((unit, "b"), (Bag(unit=unit), "unit.b")):
        unit.w[0].grad = unit.b.grad = 1
        model.zero_grad()
        model.load_state_dict({name: 5})
        assert (unit.w[0].grad, unit.b.grad) == (1, 0)
        assert (model.named_parameters(), model.state_dict()) == ([(name, unit.b)], {name: 5})


def test_a_weight_that_only_parameters_knows_of_has_a_name():
    hidden = Value(2.0)
    assert type("Own", (nn.Module,), {"parameters": lambda self: [hidden]})().state_dict() == {
        "parameters.0": 2
    }


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"w.0": 9}, "Missing: 'b'"),
        ({"w.0": 9, "b": 9, "c": 9}, "Not in this model: 'c'"),
        ({"w.0": 9, "b": "9"}, "'b' must be a real number"),
        ("weights.json", r"nn\.load"),
    ],
)
def test_a_bad_state_sets_nothing(state, cause):
    model = nn.Neuron(1)
    before = model.state_dict()
    with pytest.raises((TypeError, ValueError), match=cause):
        model.load_state_dict(state)
    assert model.state_dict() == before


def test_ctrl_c_cannot_leave_weights_half_set():
    interrupts = [KeyboardInterrupt]

    class Interrupted(list):
        def __iter__(self):
            yield self[0]
            if interrupts:
                raise interrupts.pop()
            yield self[1]

    weights = [Value(0), Value(0)]
    with pytest.raises(KeyboardInterrupt):
        assign(weights, Interrupted([1.0, 2.0]))
    assert [w.data for w in weights] == [1, 2]


def test_forward_may_stand_for_call():
    class Twice(nn.Module):
        def forward(self, x):
            return 2 * x

    assert Twice()(3) == 6
    with pytest.raises(TypeError, match="def __call__"):
        Bag()(3)
