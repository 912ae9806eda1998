"""The flags that say how a file holds its sequences."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

Case = Annotated[str | None, Option("--case", metavar="COL", help="The column that names each row's sequence.")]
State = Annotated[list[str] | None, Option("--state", metavar="COL", help="The column that holds the steps.")]
Time = Annotated[
    str | None, Option("--time", metavar="COL", help="The column to sort steps by; by default file order.")
]
Lines = Annotated[
    bool | None, Option("--lines/--table", help="Whether each line is a whole sequence; guessed by default.")
]
Split = Annotated[str | None, Option("--split", metavar="TEXT", help="What separates the steps in a line or a cell.")]
Characters = Annotated[bool, Option("--characters", help="Each character of a line or a cell is a step.")]
Gaps = Annotated[
    bool, Option("--gaps", help="The series is regular: treat each step that --time shows to be absent as a gap.")
]

SEQUENCE_FLAGS = ("--case", "--state", "--time", "--lines", "--table", "--split", "--characters")


@dataclass(frozen=True)
class SequenceFlags:
    case: str | None = None
    state: list[str] | None = None
    time: str | None = None
    lines: bool | None = None
    split: str | None = None
    characters: bool = False
    gaps: bool = False
    wide: bool = False
    """These two are given only in training, and the model remembers them."""

    @property
    def separator(self) -> str | None:
        """What separates the steps in a line or a cell; "" for characters."""
        return "" if self.characters else {"tab": "\t", "space": " "}.get(self.split or "", self.split)
