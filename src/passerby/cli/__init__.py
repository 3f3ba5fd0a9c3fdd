"""The command line. Commands import what they need when they run."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import PurePath

from cyclopts import App, CycloptsError, Parameter

import passerby
from passerby.cli import (
    demo,
    footage,
    galleries,
    importing,
    indexing,
    measuring,
    research,
    reviewing,
    searching,
    training,
    upkeep,
)
from passerby.cli.options import spread_ids
from passerby.cli.output import NoteHandler, printable, write_utf8
from passerby.core.errors import PasserbyError
from passerby.core.progress import log

app = App(
    name="passerby",
    help=passerby.__doc__,
    version=passerby.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
COMMANDS: tuple[Callable[..., None], ...] = (
    demo.demo,
    searching.search,
    searching.embed,
    searching.compare,
    indexing.index,
    footage.serve,
    reviewing.person,
    reviewing.report,
    reviewing.clip,
    footage.link,
    footage.detect,
    galleries.forget,
    galleries.retain,
    galleries.info,
    upkeep.correct,
    upkeep.reindex,
    upkeep.check,
    upkeep.copy,
    measuring.evaluate,
    measuring.calibrate,
    training.train,
    training.recipes,
    training.export,
    importing.import_,
    research.adapt,
    research.ablate,
    research.explain,
)
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> int:
    write_utf8()
    log.handlers = [NoteHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    warnings.filterwarnings("ignore", "Image size", module="PIL")  # our own limit refuses these
    words = spread_ids(sys.argv[1:] if arguments is None else arguments)
    try:
        app(words, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        return _fail(f"{' '.join(str(error).split())} See --help.", words, 2)
    except PasserbyError as error:
        return _fail(str(error), words)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        name = error.filename2 or error.filename
        return _fail(f"{name}: {error.strerror}." if name else f"{error}.", words)
    return 0


def _fail(message: str, words: Sequence[str], status: int = 1) -> int:
    """A URL in the wrong place is quoted by errors that know nothing of its password."""
    for word in words:
        for rest in re.findall(r":/*(.*@.*|(?<=//).*=.*)", word, re.S):
            for quoted in (rest, repr(rest)[1:-1], str(PurePath(rest))):
                message = message.replace(quoted, "...")
    print(f"passerby: {printable(message)}", file=sys.stderr)
    return status
