"""The commands that read the cluster. They need a kubeconfig."""

import asyncio
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from starter.cli.output import Json, emit, table
from starter.cli.session import Who, with_customer

if TYPE_CHECKING:
    from domain.capacity import Room
    from starter.client import Fleet

app = typer.Typer()


@app.command(rich_help_panel="Fleet")
def logs(
    who: Who,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on, through restarts, until the box stops.")
    ] = False,
    tail: Annotated[int, typer.Option(min=0, help="How many of the latest lines.")] = 1000,
    previous: Annotated[bool, typer.Option("--previous", help="From before the container last crashed.")] = False,
    as_json: Json = False,
) -> None:
    """Show the agent's log, with tokens masked."""
    import json

    from adapters.kube.api import KubeApi
    from starter.cluster import log_lines

    async def run(fleet: "Fleet", customer_id: UUID) -> None:
        async with KubeApi.connect() as api:
            async for line in log_lines(fleet, api, customer_id, tail=tail, follow=follow, previous=previous):
                print(json.dumps({"line": line}) if as_json else line, flush=True)

    with_customer(who, run)


@app.command(rich_help_panel="Fleet")
def capacity(as_json: Json = False) -> None:
    """Show how many more boxes of each tier fit, and what runs out first."""
    from adapters.catalog_file import read_catalog
    from adapters.kube.api import KubeApi
    from adapters.settings import CatalogSettings
    from starter import cluster

    async def run() -> "list[Room]":
        async with KubeApi.connect() as api:
            return await cluster.capacity(api, read_catalog(CatalogSettings.load().catalog))

    rooms = asyncio.run(run())
    headers = ("Tier", "More that fit", "Runs out first", "By CPU", "By memory", "By pod count")
    emit(as_json, rooms, table(headers, ([value for _, value in room] for room in rooms)))
