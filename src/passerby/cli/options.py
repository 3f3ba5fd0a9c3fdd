"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Model = Annotated[str, Parameter(help="A model folder, or 'default' for the bundled model.")]
Json = Annotated[bool, Parameter(help="Print the result as JSON.")]
Flip = Annotated[bool, Parameter(help="Average each vector with its mirror image's.")]
Holdout = Annotated[
    float, Parameter(help="For data without a test split: the share of people to test on.")
]
