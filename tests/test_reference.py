"""`help()` is the reference. The examples in it run as doctests."""

import inspect

import pytest
from numpydoc.validate import validate

import mcengine as mc
from mcengine.api.run_options import RunOptions
from mcengine.executors.options import Options

# An extended summary and a list of related names are not required, and a summary starts on the first line.
OPTIONAL = {"ES01", "SA01", "GL01"}
METHODS = {
    "Experiment": ["from_file"],
    "Study": ["parameters", "cell"],
    "Cell": ["prepare", "run"],
    "Design": ["simulate", "estimate", "variance", "protection"],
    "QuantitativeDesign": ["branches", "privacy", "exposure", "representative_sample"],
    "YesNoDesign": ["chances_of_yes", "disclosure", "exposure"],
    "ItemCount": ["ceiling_exposure", "floor_exposure"],
    "Draws": ["uniform", "normal", "gamma", "multinomial"],
}


def public_names():
    for prefix, module in {"": mc, "npi.": mc.npi, "designs.": mc.designs, "plots.": mc.plots}.items():
        for name in module.__all__:
            value = getattr(module, name)
            if (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__.startswith("mcengine"):
                yield prefix + name
                yield from (f"{prefix}{name}.{method}" for method in METHODS.get(name, ()))


@pytest.mark.parametrize("name", list(public_names()))
def test_a_public_name_has_a_numpy_style_docstring_with_an_example(name):
    report = validate(f"mcengine.{name}")
    assert [f"{code}: {text}" for code, text in report["errors"] if code not in OPTIONAL] == []


def test_an_editor_is_offered_the_options_that_a_run_takes():
    assert list(RunOptions.__annotations__) == list(Options.model_fields)
