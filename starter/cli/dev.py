"""`clawctl dev`: the local stack. Its modules load inside the commands, to keep `--help` quick."""

import shlex
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from domain.errors import Refused
from starter.cli.output import Json, emit, table

if TYPE_CHECKING:
    from devstack.stack import Stack

app = typer.Typer(help="Run the whole system on this machine.", no_args_is_help=True)

T = TypeVar("T")
Directory = Annotated[
    Path | None,
    typer.Option("--dir", envvar="CLAW_DEV_DIR", help="The stack's directory."),
]
Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        help="A service that `clawctl dev status` lists, such as worker, postgres, temporal or apiserver.",
    ),
]


@contextmanager
def needs_local_extra() -> Iterator[None]:
    """Guards imports of `devstack`."""
    if not all(find_spec(module) for module in ("platformdirs", "psutil", "rattler")):
        raise Refused("the local stack needs the `local` extra: pip install 'openclaw-provisioner[local]'")
    yield


def _stack(directory: Path | None) -> "Stack":
    with needs_local_extra():
        from devstack.stack import Stack, default_directory

    return Stack(directory or default_directory())


def _run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    return asyncio.run(work)


@app.command()
def up(
    directory: Directory = None,
    node: Annotated[Literal["simulated"], typer.Option(help="The kind of node that takes the pods.")] = "simulated",
    as_json: Json = False,
) -> None:
    """Start whatever is not running, and return when all of it is ready."""
    from rich.console import Console

    stack = _stack(directory)
    Console(stderr=True, quiet=as_json).print(
        f"Starting the local stack in {stack.directory}", markup=False, soft_wrap=True
    )
    _run(stack.up())
    web_ui = stack.url("temporal-ui")
    where = f" --dir {shlex.quote(str(stack.directory))}" if directory else ""
    emit(
        as_json,
        {"directory": stack.directory, "node": node, "temporal_ui": web_ui},
        f'Ready. Temporal Web UI: {web_ui}\nPoint this shell at it: eval "$(clawctl dev env{where})"',
    )


@app.command()
def env(directory: Directory = None, as_json: Json = False) -> None:
    """Print the lines that point a shell at the stack: eval "$(clawctl dev env)"."""
    stack = _stack(directory)
    variables = stack.env()
    if as_json:
        emit(as_json, variables, None)
        return
    for name in stack.conflicting_variables():
        print(f"unset {shlex.quote(name)}")
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")


@app.command()
def down(directory: Directory = None, as_json: Json = False) -> None:
    """Stop every service. The data stays for the next `up`."""
    stack = _stack(directory)
    _run(stack.down())
    emit(as_json, {"directory": stack.directory}, f"Nothing is running in {stack.directory}.")


@app.command()
def kill(name: Name, directory: Directory = None, as_json: Json = False) -> None:
    """End a service with SIGKILL, as a crash would."""
    stack = _stack(directory)
    pid = stack.pid(name)
    _run(stack.kill(name))
    emit(
        as_json,
        {"name": name, "pid": pid},
        f"Killed {name} (pid {pid})." if pid else f"{name} was not running.",
    )


@app.command()
def start(name: Name, directory: Directory = None, as_json: Json = False) -> None:
    """Start one service, and return when it is ready."""
    stack = _stack(directory)
    _run(stack.start(name))
    pid = stack.pid(name)
    emit(as_json, {"name": name, "pid": pid}, f"{name} is ready (pid {pid}).")


@app.command()
def status(directory: Directory = None, as_json: Json = False) -> None:
    """Show each service's state and address."""
    services = _run(_stack(directory).status())
    rows = ((s.name, "ready" if s.ready else "not ready" if s.pid else "stopped", s.pid, s.url) for s in services)
    emit(as_json, services, table(("Service", "State", "PID", "Address"), rows))


@app.command()
def image(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="An exact image, or a glob such as '*'.")],
    behaviour: Annotated[
        str,
        typer.Argument(
            metavar="BEHAVIOUR",
            help="slow-pull, slow-start, slow-stop, pull-error, crash, oom, or ok to clear.",
        ),
    ],
    seconds: Annotated[float | None, typer.Option(help="How long a slow behaviour takes.")] = None,
    customer: Annotated[str | None, typer.Option(metavar="ID", help="Only this customer's pods.")] = None,
    pods: Annotated[int | None, typer.Option(metavar="N", help="Only the next N new pods.")] = None,
    directory: Directory = None,
    as_json: Json = False,
) -> None:
    """Make an image slow or broken on the simulated node, and list the rules in force."""
    rules = _run(_stack(directory).set_image(image, behaviour, seconds=seconds, customer=customer, pods=pods))
    rows = ((r.image, r.behaviour, r.seconds, r.customer, r.pods and r.pods - len(r.caught)) for r in rules)
    listing = table(("Image", "Behaviour", "Seconds", "Customer", "Pods left"), rows)
    emit(as_json, rules, listing if rules else "Every image behaves.")
