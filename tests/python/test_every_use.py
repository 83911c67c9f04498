"""accelerate's one rule: whatever works on the plain model gives the same result afterwards."""

import copy
import functools

import pytest
import torch
from torch.utils._pytree import tree_leaves

import solkern
from formulas import error
from layers import LAYERS
from solkern._adapters import ADAPTERS
from uses import USES

MAKERS = {name: make for layers in LAYERS.values() for name, make in layers.items()}
FIRST_LAYERS = [next(iter(layers)) for layers in LAYERS.values()]

pytestmark = pytest.mark.filterwarnings("ignore")  # torch warns of most of these uses.


@functools.cache
def plain_model(name):
    torch.manual_seed(0)
    return MAKERS[name]().eval()


def outcome(run, model):
    """The result, or the exception."""
    torch.manual_seed(1)
    try:
        return run(model, torch.randn(2, model.tokens, 64))
    except Exception as exception:
        return exception
    finally:
        torch.set_float32_matmul_precision("highest")


def assert_same(actual, expected, tolerance):
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if isinstance(theirs, torch.Tensor):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            is_finite = theirs.isfinite()
            ours, theirs = ours[is_finite], theirs[is_finite]
            assert torch.equal(ours, theirs) or error(ours, theirs) < tolerance
        else:
            assert ours == theirs


def test_every_adapter_has_a_layer():
    assert set(LAYERS) == {adapter.__name__ for adapter in ADAPTERS}
    for adapter in ADAPTERS:
        assert all(adapter.is_for(plain_model(name).layer) for name in LAYERS[adapter.__name__])


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_use_gives_the_same_after_accelerate(use, kernels, subtests):
    works = []
    for name in FIRST_LAYERS if use.is_slow else MAKERS:
        expected = outcome(use.on_plain_model or use.run, copy.deepcopy(plain_model(name)))
        works.append(not isinstance(expected, Exception) or "packed sequences" in str(expected))
        with subtests.test(name):
            model = copy.deepcopy(plain_model(name))
            report = solkern.accelerate(model)
            assert "layer" in report.replaced
            kernels.clear()
            actual = outcome(use.run, model)
            if isinstance(expected, Exception):  # A refusal must not be lost.
                assert isinstance(actual, Exception) or use.may_only_work_afterwards
                continue
            if isinstance(actual, Exception):
                raise actual
            assert_same(actual, expected, use.tolerance)
            own_kernels = [kernel for kernel in kernels if kernel in report.replaced["layer"]]
            if use.keeps_kernel:
                assert own_kernels, report
            if use.is_counted:
                assert report.kernel_calls["layer"] == len(own_kernels)
    assert any(works), "this use fails on every plain layer, so it tests nothing"
