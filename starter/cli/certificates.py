"""`clawctl certs`."""

from pathlib import Path
from typing import Annotated

import typer

from starter.cli.output import Json, emit

app = typer.Typer(help="Certificates for the admin API.", no_args_is_help=True)
Directory = Annotated[Path, typer.Option("--dir", help="Where the authority and its certificates are kept.")]


def _made(certificate: Path, as_json: bool) -> None:
    key = certificate.with_suffix(".key")
    emit(as_json, {"certificate": certificate, "key": key}, f"wrote {certificate} and {key}")


@app.command()
def init(directory: Directory = Path("certs"), as_json: Json = False) -> None:
    """Make an authority. No file is ever overwritten."""
    from adapters.certificates import make_authority

    _made(make_authority(directory), as_json)


@app.command()
def issue(
    name: Annotated[str, typer.Argument(metavar="NAME", help="For a client, what CLAW_ADMIN_CLIENTS lists.")],
    host: Annotated[list[str] | None, typer.Option(help="Makes it a server's, for this name or address.")] = None,
    days: Annotated[int, typer.Option(min=1, max=3650)] = 365,
    directory: Directory = Path("certs"),
    as_json: Json = False,
) -> None:
    """Make a client's certificate, or with --host the server's."""
    from adapters.certificates import issue

    _made(issue(directory, name, host or (), days), as_json)
