"""Writes docs/reference from the docstrings. Run it as `python -m scripts.reference`."""

import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cyclopts import Argument
from docstring_parser import Docstring, google

import passerby
from passerby.cli import app

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
RENEW = "python -m scripts.reference"
# What the manual shows or a call returns, beside the names that `passerby` itself exports.
ALSO_PUBLIC = (
    "passerby.search.visits.find_visits",
    "passerby.search.reports.save_report",
    "passerby.search.clips.save_clip",
    "passerby.retrieval.calibration.pair_thresholds",
    "passerby.models.build",
    "passerby.gallery.records.Sighting",
    "passerby.gallery.records.Match",
    "passerby.gallery.records.Person",
    "passerby.gallery.records.Indexed",
    "passerby.gallery.records.Checked",
)
# Members that only passerby's other modules call.
INTERNAL = {
    "Detections": {"from_xywh", "joined", "none"},
    "Detector": {"detect"},
    "Embedder": {"embed_crop", "engine", "workers"},
}
SHARED_BY = 8  # commands, from which an option is described only once


def public() -> Iterator[tuple[str, Any]]:
    """Each public name in full, with each class followed by its members."""
    for path in (*(f"passerby.{name}" for name in passerby._MODULES), *ALSO_PUBLIC):
        yield path, (found := resolve_name(path))
        if inspect.isclass(found):
            yield from ((f"{path}.{name}", member) for name, member in _members(found))


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    for name, member in inspect.getmembers(kind):
        wanted = name == "__call__" or not name.startswith("_")
        own = inspect.isfunction(member) or inspect.ismethod(member) or isinstance(member, property)
        if wanted and own and name not in INTERNAL.get(kind.__name__, ()):
            yield name, member


def docstring(thing: Any) -> Docstring:
    return google.parse(inspect.getdoc(thing) or "")


def is_called(thing: Any) -> bool:
    """Users call functions and make some classes. They only receive records and errors."""
    if inspect.isclass(thing):
        return not (hasattr(thing, "__match_args__") or issubclass(thing, Exception))
    return callable(thing)


def parameters(thing: Any) -> list[inspect.Parameter]:
    found = inspect.signature(thing).parameters.values()
    return [one.replace(annotation=one.empty) for one in found if one.name != "self"]


def commands() -> Iterator[tuple[str, list[Argument]]]:
    for name in app:
        if not name.startswith("-"):
            arguments = app[name].assemble_argument_collection(parse_docstring=True)
            yield name, [argument for argument in arguments if argument.show]


def python_page() -> Iterator[str]:
    yield "# Python reference"
    yield "Import a name from the module that its heading shows."
    everything = dict(public())
    yield " · ".join(
        f"[{path.rpartition('.')[2]}](#{path.replace('.', '').lower()})"
        for path in everything
        if path.rpartition(".")[0] not in everything
    )
    for path, thing in everything.items():
        owner, _, name = path.rpartition(".")
        if owner in everything:
            owner = owner.rpartition(".")[2]
            yield f"### `{owner}.{name}`"
            name = owner.lower() + f".{name}".removesuffix(".__call__")
        else:
            yield f"## `{path}`"
        if is_called(thing):
            yield f"`{name}{inspect.Signature(parameters(thing))}`"
        yield from _described(docstring(thing), "Argument" if is_called(thing) else "Attribute")


def _described(text: Docstring, heading: str) -> Iterator[str]:
    yield from filter(None, (text.short_description, text.long_description))
    if text.params:
        rows = ((f"`{one.arg_name}`", one.description) for one in text.params)
        yield _table((heading, "Meaning"), rows)
    if text.returns:
        yield f"**{'Yields' if text.returns.is_generator else 'Returns'}:** " + _result(text)
    for example in text.examples:
        code = re.sub(r"^(>>>|\.\.\.) ?", "", example.description or "", flags=re.MULTILINE)
        yield f"```python\n{code}\n```"


def _result(text: Docstring) -> str:
    """The parser takes whatever stands before a colon for a type."""
    return ": ".join(filter(None, (text.returns.type_name, text.returns.description)))


def commands_page() -> Iterator[str]:
    rows = {name: [*map(_option, arguments)] for name, arguments in commands()}
    counts = Counter(row for own in rows.values() for row in own if row[0].startswith("`--"))
    shared = [row for row, count in counts.most_common() if count >= SHARED_BY]
    yield "# Command reference"
    yield "`passerby COMMAND --help` prints the same text."
    yield " · ".join(f"[{name}](#{name})" for name in rows)
    yield _table(("Option of many commands", "Meaning"), shared)
    for name, arguments in commands():
        yield f"## {name}"
        usage = (
            _usage(one) if one.required else f"[{_usage(one)}]"
            for one in arguments
            if one.required or one.is_positional_only()
        )
        yield f"`{' '.join(['passerby', name, *usage])}`"
        yield docstring(app[name].default_command).short_description
        if own := [row for row in rows[name] if row not in shared]:
            yield _table(("Argument", "Meaning"), own)
        if others := [row[0] for row in rows[name] if row in shared]:
            yield f"It also takes {', '.join(others)}."


def _usage(argument: Argument) -> str:
    if argument.is_positional_only():
        return argument.name + "..." * argument.token_count()[1]
    value = "|".join(argument.get_choices() or ()) or argument.name.lstrip("-").upper()
    return argument.name if argument.is_flag() else f"{argument.name} {value}"


def _option(argument: Argument) -> tuple[str, str]:
    default = argument.field_info.default
    shown = f" Default: `{default}`." if default and not argument.required else ""
    return f"`{_usage(argument)}`", f"{argument.parameter.help}{shown}"


def settings_page() -> Iterator[str]:
    from passerby.training.presets import RECIPES  # these need PyTorch
    from passerby.training.settings import describe_settings

    recipes_with, groups = defaultdict(list), defaultdict(list)
    for name, recipe in RECIPES.items():
        for key, _, description in describe_settings(recipe):
            recipes_with[f"`{key}`", description].append(f"`{name}`")
    for row, names in recipes_with.items():
        groups["Every recipe" if len(names) == len(RECIPES) else ", ".join(names)].append(row)
    yield "# Recipe settings"
    yield "`passerby recipes NAME` shows a recipe's values, and `--set KEY=VALUE` changes one."
    for title, rows in groups.items():
        yield f"## {title}"
        yield _table(("Setting", "Meaning"), rows)


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    cells = [[" ".join(c.split()).replace("|", r"\|") for c in row] for row in (header, *rows)]
    cells.insert(1, ["---"] * len(cells[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


PAGES = {"commands.md": commands_page, "python.md": python_page, "settings.md": settings_page}


def page(name: str) -> str:
    notice = f"<!-- Made from the source by `{RENEW}`. Edit the source. -->"
    return "\n\n".join((notice, *PAGES[name]())) + "\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in PAGES:
        (FOLDER / name).write_text(page(name), "utf-8")
