"""Values for a CSV file."""

FORMULA_STARTS = ("=", "+", "-", "@")


def as_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str):
        text = value.encode(errors="backslashreplace").decode().replace("\r", "\\r")
        return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
    if isinstance(value, list | tuple):
        return as_cell(" ".join(map(str, value)))
    return value
