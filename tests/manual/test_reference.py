"""The reference is complete, and is what the source would give."""

import inspect

import pytest

from scripts import reference


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_fresh(name):
    is_fresh = (reference.FOLDER / name).read_text("utf-8") == reference.page(name)
    assert is_fresh, f"docs/reference/{name} is stale: run `{reference.RENEW}`."


def gaps(thing):
    text = reference.docstring(thing)
    if not thing.__doc__ or thing.__doc__.startswith(f"{getattr(thing, '__name__', '')}("):
        yield "a summary"  # a record without a docstring is given its signature as one
    described = {one.arg_name.lstrip("*") for one in text.params if one.description}
    if reference.is_called(thing):
        names = {one.name for one in reference.parameters(thing)}
        yield from (f"the argument {name}" for name in names - described)
        yield from (f"to drop the argument {name}" for name in described - names)
        if inspect.signature(thing).return_annotation is not None and not text.returns:
            yield "the result"
        if not text.examples:
            yield "an example"
    elif fields := getattr(thing, "__dataclass_fields__", None):
        inherited = getattr(thing.__base__, "__dataclass_fields__", ())
        yield from (f"the attribute {name}" for name in {*fields} - {*inherited} - described)


def test_docstrings_give_each_argument_the_result_and_an_example():
    lacking = [f"{path} needs {gap}" for path, thing in reference.public() for gap in gaps(thing)]
    assert not lacking, "\n".join(lacking)


def test_each_argument_of_each_command_has_help():
    everything = ((name, one) for name, arguments in reference.commands() for one in arguments)
    assert [f"{name} {one.name}" for name, one in everything if not one.parameter.help] == []
