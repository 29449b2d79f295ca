"""Whatever moves channels gives the same bits in every form."""

import itertools

import numpy as np
import pytest

from nnconv.converter.passes.permutations.forms import FORMS
from nnconv.plugins.backends.openvino import forms as openvino_forms
from nnconv.plugins.backends.ort.forms import permutations
from tests.optimization.harness import BLOCKED, PLAIN, build, check, conv, optimize


@pytest.fixture(autouse=True)
def forms_for_tiny_tensors_too(monkeypatch):
    monkeypatch.setattr("nnconv.converter.passes.permutations.forms._FEWEST_ELEMENTS", 0)


def shuffle(axis, groups, results=1, sort=False):
    def function(op, *parts):
        joined = op.Concat(*parts, axis=axis) if parts[1:] else parts[0]
        order = np.arange(joined.shape[axis]).reshape(groups, -1).T.reshape(groups, -1)
        picks = (np.sort(order) if sort else order).reshape(results, -1)
        return [op.Gather(joined, picked, axis=axis) for picked in picks]

    return function


def in_each_form(function, *shapes, **options):
    """Check each form that is offered, and return the models by form."""
    ((site, (_, forms)),) = optimize(build(function, *shapes, **options)).context.choices.items()
    return {
        form: check(function, *shapes, tuned={site: form}, exact=True, awkward=True, **options)
        for form in forms
    }


SHAPES = [
    ([4, 5, 6], -1),
    ([2, 6, 3, 4], 1),
    ([6, 5], 0),
    ([6], 0),
    (["N", 5, 4, 6], 3),
    (["N", "H", "W", 6], 3),
    (["N", 6, "H", "W"], 1),
    ([2, 6, "H", "W"], 1),
    (["N", "H", 6, "W"], 2),
]


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize(
    ("sources", "results", "sort"), [(3, 3, False), (3, 3, True), (1, 1, False), (1, 2, False)]
)
def test_every_form_is_exact_and_within_rank_four(shape, axis, sources, results, sort):
    models = in_each_form(shuffle(axis, 3, results, sort), *[shape] * sources)
    ranks = [len(x.shape or ()) for m in models.values() for node in m.graph for x in node.outputs]
    assert max(ranks) <= 4


def test_all_forms_are_tested():
    offered = [in_each_form(shuffle(1, 2, 2, sort), [8, 6], [8, 6]) for sort in (False, True)]
    assert set(itertools.chain(*offered)) == set(FORMS)


def test_sources_of_unequal_width():
    assert {"planes", "tiles"} <= set(in_each_form(shuffle(1, 2, 3), [8, 5], [8, 7]))


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_old_opsets(opset):
    assert in_each_form(shuffle(2, 2, 2), ["N", "H", 4], ["N", "H", 4], opset=opset)


def test_a_tiny_tensor_gets_the_fewest_nodes(monkeypatch):
    monkeypatch.undo()
    result = check(shuffle(0, 2), [6], target=BLOCKED, exact=True)
    assert result.operators == ["Gather"] and not result.context.choices


def test_a_shuffle_and_its_inverse_cancel():
    def function(op, x):
        return op.Relu(shuffle(1, 3)(op, *shuffle(1, 2)(op, x))[0])

    assert check(function, [2, 6, 4], exact=True).operators == ["Relu"]


def test_slices_of_one_tensor_are_one_permutation():
    def function(op, x):
        evens, odds = (op.Slice(x, [start], [6], [1], [2]) for start in (0, 1))
        return op.Concat(evens, odds, axis=1)

    assert "transpose" in in_each_form(function, [4, 6])


@pytest.mark.parametrize("picks", [[0, 1, 1, 2], [3, 1], [0, 1, 2, 3, 3]])
def test_a_gather_that_copies_or_drops_channels_stays(picks):
    result = check(lambda op, x: op.Gather(x, picks, axis=1), [5, 4], target=BLOCKED, exact=True)
    assert result.operators == ["Gather"]


def test_a_shuffle_of_which_half_is_used_still_gets_its_form():
    def function(op, x):
        return op.Slice(shuffle(1, 2)(op, x)[0], [0], [4], [1])

    assert "Gather" not in check(function, [5, 8], exact=True).operators


def test_a_value_inside_that_is_also_an_output():
    def function(op, a, b):
        joined = op.Concat(a, b, axis=1)
        return joined, *shuffle(1, 2, 2)(op, joined)

    check(function, [5, 4], [5, 4], exact=True)


def test_a_model_with_no_permutation_has_no_site():
    def function(op, x):
        left, right = op.multi("Split", 2, x, [2, 2], axis=1)
        return op.Concat(op.Relu(left), op.Neg(right), axis=1)

    result = check(function, [5, 4], exact=True)
    assert not result.changes["route channels"]


def random_network(seed):
    """Movers, convolutions and activations, wired at random. Most values are read once."""

    def function(op, *inputs):
        random, free, taken = np.random.default_rng(seed), list(inputs), []

        def take():
            if taken and (not free or random.random() < 0.06):
                return taken[random.integers(len(taken))]
            taken.append(free.pop(random.integers(len(free))))
            return taken[-1]

        for _ in range(random.integers(3, 14)):
            x, kind = take(), random.integers(9)
            width = x.shape[1]
            cut = int(random.integers(1, max(width, 2)))
            if kind < 2 and free:
                free.append(op.Concat(x, take(), axis=1))
            elif kind == 2 and width > 1:
                free += op.multi("Split", 2, x, [cut, width - cut], axis=1)
            elif kind == 3 and width > 1:
                free += [op.Slice(x, [start], [width], [1], [2]) for start in (0, 1)]
            elif kind == 4:
                free.append(op.Slice(x, [-1], [-99], [1], [-1]))
            elif kind == 5:
                free.append(conv(op, x, int(random.integers(2, 7))))
            elif kind == 6:
                free.append(op.Relu(conv(op, x, size=3, groups=width, pads=[1] * 4)))
            else:
                free.append(op.Gather(x, random.permutation(width) - width, axis=1))
        shown = [x for x in taken if x.producer() and random.random() < 0.06]
        return [conv(op, x, 2) if random.random() < 0.5 else op.Neg(x) for x in free] + shown

    return function


@pytest.mark.parametrize("target", [PLAIN, BLOCKED], ids=["plain", "ort"])
def test_random_networks(target):
    results = [
        check(random_network(seed), [2, 4, 3, 3], [2, 6, 3, 3], target=target) for seed in range(80)
    ]
    assert sum(result.changes["route channels"] for result in results) > 80


@pytest.mark.parametrize(
    "rule", [permutations.fastest_permutation, openvino_forms.fastest_permutation]
)
@pytest.mark.parametrize(("shape", "axis"), [([30, 20, 12], 2), ([30, 20, 64], 2), ([2, 8, 9], 1)])
@pytest.mark.parametrize(("sources", "sort"), [(2, False), (4, False), (4, True), (1, False)])
def test_rules_name_a_form_that_is_offered(rule, shape, axis, sources, sort):
    named = []
    target = type(PLAIN)("spy", forms={"permutation": lambda **f: named.append(rule(**f))})
    function = shuffle(axis, max(sources, 2), sources, sort)
    choices = optimize(build(function, *[shape] * sources), target).context.choices
    ((_, offered),) = choices.values()
    assert named[0] in offered
