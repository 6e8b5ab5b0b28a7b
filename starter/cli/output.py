"""How commands print: JSON for programs, Rich for people."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.status import Status
    from rich.table import Table
    from rich.text import Text

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_COLOURS = {
    "green": ("active", "complete"),
    "yellow": ("provisioning", "updating", "destroying", "queued", "running"),
    "red": ("unhealthy", "failed"),
    "magenta": ("suspended",),
    "dim": ("pending", "destroyed"),
}


def emit(as_json: bool, data: object, human: "RenderableType | None") -> None:
    if as_json:
        from pydantic_core import to_jsonable_python

        print(json.dumps(to_jsonable_python(data)))
    elif human is not None:
        from rich.console import Console

        console = Console(markup=False, emoji=False, highlight=False)
        if not console.is_terminal:
            # A pipe has no width, and a wrapped id is of no use to `grep`.
            console.width = 1000
        console.print(human, soft_wrap=isinstance(human, str))


def spinner(text: str) -> "Status":
    """On stderr, and only on a terminal."""
    from rich.console import Console

    return Console(stderr=True).status(text)


def cell(value: object) -> "Text":
    """Any value as plain text, so that markup in it stays text."""
    from datetime import datetime

    from rich.text import Text

    if isinstance(value, datetime):
        return Text(f"{value:%Y-%m-%d %H:%M:%S}Z")
    if isinstance(value, list | tuple | frozenset):
        value = ", ".join(str(part) for part in value)
    text = "".join(c if c.isprintable() else " " for c in ("" if value is None else str(value)))
    return Text(text, style=next((colour for colour, words in _COLOURS.items() if text in words), ""))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    from rich.table import Column, Table

    result = Table(*(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False)
    for row in rows:
        result.add_row(*(cell(value) for value in row))
    return result


def facts(pairs: Iterable[tuple[str, object]]) -> "Table":
    """Names and values in two columns, without the empty ones."""
    result = table(("", ""), ((name, value) for name, value in pairs if value not in (None, "", [], ())))
    result.show_header = False
    result.columns[0].style = "bold"
    return result
