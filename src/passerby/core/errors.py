"""The errors that a user can mend."""

from importlib.util import find_spec


class PasserbyError(ValueError):
    """A mistake in the input. It is a `ValueError` whose message names the cause and the remedy."""


class UnreadableImageError(PasserbyError):
    """A picture that cannot be decoded. It is a `PasserbyError`.

    Attributes:
        source: The picture's path, or a description of it.
        cause: What is wrong with it.
    """

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(f"Cannot read {source}: {cause}.")
        self.source = source
        self.cause = cause


class StorageError(PasserbyError):
    """A gallery's database is full, busy, damaged or out of reach. The failed write was undone."""


def require_extra(extra: str, *modules: str) -> None:
    """Stop with the install command unless all of an extra's modules are present."""
    for module in modules:
        if find_spec(module) is None:
            raise PasserbyError(
                f"This needs the '{extra}' extra ({module} is missing): "
                f"install passerby again with [{extra}], "
                f'as in pip install ".[{extra}]" from its checkout.'
            )
