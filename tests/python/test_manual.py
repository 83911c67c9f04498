"""The manual's page for PyTorch: its examples run, and its signatures are the package's."""

import inspect
import operator
import re
from pathlib import Path

import pytest

import solkern

PAGE = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()
# Each example, with what the page says that it prints.
(PREAMBLE, _), *EXAMPLES = re.findall(r"```python\n(.*?)```(?:\s*```output\n(.*?)```)?", PAGE, re.S)
FUNCTIONS = [
    *(name for name in solkern.__all__ if inspect.isfunction(getattr(solkern, name))),
    "problems.run",
    "GatedMLP.from_module",
    "TransformerBlock.from_diffusers",
]


@pytest.mark.parametrize(("code", "output"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_runs(code, output, capsys):
    exec(PREAMBLE + code, {})
    assert capsys.readouterr().out == output


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_has_its_signature_and_an_example(name):
    parameters = inspect.signature(operator.attrgetter(name)(solkern)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert f" {name}{bare} " in " ".join(PAGE.split())
    assert any(f"solkern.{name}(" in code for code, _ in EXAMPLES)
