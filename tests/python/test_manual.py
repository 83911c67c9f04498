"""The manual's pages for PyTorch: their examples run, and their signatures are the package's."""

import inspect
import operator
import re
from pathlib import Path

import pytest

import solkern

PAGE = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()


def examples_in(page):
    """Each example after the page's first lines, with what the page says that it prints."""
    (preamble, _), *examples = re.findall(
        r"```python\n(.*?)```(?:\s*```output\n(.*?)```)?", page, re.S
    )
    return [(preamble + code, output) for code, output in examples]


EXAMPLES = examples_in(PAGE) + examples_in(
    (Path(__file__).parents[2] / "docs/serving.md").read_text()
)
FUNCTIONS = [
    *(name for name in solkern.__all__ if inspect.isfunction(getattr(solkern, name))),
    "problems.run",
    "GatedMLP.from_module",
    "TransformerBlock.from_diffusers",
]


@pytest.mark.parametrize(("code", "output"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_runs(code, output, capsys):
    exec(code, {})
    assert capsys.readouterr().out == output


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_its_signature_and_an_example(name):
    function = operator.attrgetter(name)(solkern)
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert re.search(rf"[ .]{function.__name__}{re.escape(str(bare))} ", " ".join(PAGE.split()))
    assert any(f"solkern.{name}(" in code for code, _ in EXAMPLES)
