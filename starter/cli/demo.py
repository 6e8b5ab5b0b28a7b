import asyncio

import typer

from starter.cli.dev import needs_local_extra
from starter.cli.output import Json, emit

app = typer.Typer()


@app.command(rich_help_panel="Local stack")
def demo(as_json: Json = False) -> None:
    """Take a customer through the whole lifecycle on a throwaway local stack."""
    with needs_local_extra():
        from devstack.demo import run_demo

    emit(as_json, {"jobs": asyncio.run(run_demo(quiet=as_json))}, None)
