"""The local stack. All that it knows is in its directory, so any process can pick it up."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

import aiohttp
import platformdirs

from devstack import environment, ops_chat, ports
from devstack.home import Home
from devstack.locks import locked
from devstack.mailpit import Mail, read_mail
from devstack.node.images import ImageFault
from devstack.processes import Daemon, wait_until_reaped
from devstack.programs import install_programs
from devstack.real.host import require_host
from devstack.real.images import Archive
from devstack.real.services import CATALOG, load_image
from devstack.service import Service
from devstack.services import SERVICES, WITH_REAL_NODE
from devstack.stripe.remote import StripeRemote
from devstack.telegram.remote import TelegramRemote
from domain.errors import Refused

NodeKind = Literal["simulated", "real"]
_START_SECONDS = 90


def default_directory() -> Path:
    return platformdirs.user_state_path("openclaw-provisioner") / "stack"


@dataclass(frozen=True)
class ServiceStatus:
    name: str
    pid: int | None
    ready: bool
    url: str
    log: str


class Stack:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.expanduser().resolve()
        self._home = Home(self.directory)
        self.stripe = StripeRemote(partial(self._control, "stripe"))
        self.telegram = TelegramRemote(partial(self._control, "telegram"))

    @property
    def node(self) -> NodeKind:
        return "real" if self._home.real_node_marker.exists() else "simulated"

    async def up(self, without: Collection[str] = frozenset(), node: NodeKind | None = None) -> None:
        """Start whatever is not running, and wait for all of it. A failure stops what this call started."""
        node = node or self.node
        if node != self.node and self._home.catalog.exists():
            raise Refused(f"the stack in {self.directory} has a {self.node} node; choose another --dir, or delete it")
        if node == "real":
            require_host()
        try:
            self._home.create()
        except OSError as error:
            raise Refused(f"cannot keep a local stack in {self.directory}: {error.strerror}") from error
        async with locked(self._home.run / "stack.lock"):
            if node == "real":
                self._home.real_node_marker.touch()
            left_out = {self._service(name).name for name in without}
            self._home.furnish(await install_programs(), CATALOG if self.node == "real" else None)
            await self._assign_ports()
            wanted = [name for name in self._services if name not in left_out]
            dead = [name for name in wanted if self.pid(name) is None]
            try:
                await self._start_all(wanted)
            except BaseException:
                await self._stop_all(dead)
                raise

    async def down(self) -> None:
        if self._home.exists():
            async with locked(self._home.run / "stack.lock"):
                running = [process for name in self._services if (process := self._daemon(name).find())]
                await self._stop_all(self._services)
                await wait_until_reaped(running)

    async def start(self, name: str, env: Mapping[str, str] = {}) -> None:
        """Return once the service is ready. `env` applies to this start only."""
        service = self._service(name)
        self._home.require()
        if env and self.pid(name):
            raise Refused(f"{name} is already running; stop it before giving it other settings")
        for need in service.needs:
            if self.pid(need) is None:
                raise Refused(f"{name} needs {need}, which is not running; run `clawctl dev up`")
        async with locked(self._home.run / f"{name}.lock"):
            was_dead = self.pid(name) is None
            if was_dead:
                await self._spawn(service, env)
        await self._wait_until_ready(service)
        if was_dead:
            for client in filter(self.pid, service.restarts):
                await self.kill(client)
                await self.start(client)

    async def stop(self, name: str) -> None:
        service = self._service(name)
        self._home.require()
        await self._daemon(name).stop(service.stop_signal, service.stop_seconds)
        service.clean_up(self._home)

    async def kill(self, name: str) -> None:
        daemon = self._daemon(name)
        self._home.require()
        await daemon.kill()

    async def status(self) -> list[ServiceStatus]:
        async def inspect(name: str) -> ServiceStatus:
            pid = self.pid(name)
            ready = pid is not None and await self._services[name].is_ready(self._home)
            url = self.url(name) if name in self._home.ports() else ""
            return ServiceStatus(name, pid, ready, url, str(self.log(name)))

        self._home.require()
        return await asyncio.gather(*map(inspect, self._services))

    def env(self) -> dict[str, str]:
        return environment.exports(self._home, os.environ)

    def conflicting_variables(self) -> list[str]:
        """The caller's variables that must be unset for `env()` to have its way."""
        return environment.conflicts(self.env(), os.environ)

    def point_process(self) -> None:
        """Do for this process what `clawctl dev env` does for a shell."""
        for name in self.conflicting_variables():
            del os.environ[name]
        os.environ.update(self.env())

    def url(self, name: str) -> str:
        return self._home.url(name)

    def log(self, name: str) -> Path:
        return self._home.log(self._service(name).name)

    def pid(self, name: str) -> int | None:
        process = self._daemon(name).find()
        return process.pid if process else None

    async def set_image(
        self,
        image: str,
        behaviour: str,
        *,
        seconds: float | None = None,
        customer: str | UUID | None = None,
        pods: int | None = None,
    ) -> list[ImageFault]:
        """Tell the simulated node how an image behaves. Returns the rules now in force."""
        if self.node == "real":
            raise Refused("only the simulated node can pretend that an image is slow or broken")
        fault = ImageFault.checked(image=image, behaviour=behaviour, seconds=seconds, customer=customer, pods=pods)
        rules = await self._control("node", "/images", fault.model_dump(mode="json"))
        return [ImageFault.model_validate(rule) for rule in rules]

    async def load_image(self, archive: Archive) -> None:
        await load_image(self._home, archive)

    async def model_requests(self) -> list[dict[str, str]]:
        """The `model` and `token_hash` of the token proxy's latest completions, oldest first."""
        return list(await self._control("token-proxy", "/requests", {}))

    async def set_proxy_faults(self, *, lose_replies: int = 0, fail: int = 0, delay: float = 0) -> None:
        """Replace the token proxy's faults; with no argument, clear them."""
        await self._control("token-proxy", "/faults", {"lose_replies": lose_replies, "fail": fail, "delay": delay})

    async def mail(self, to: str | None = None) -> list[Mail]:
        """The email that Mailpit has taken, oldest first."""
        async with self._calling("mailpit") as http:
            return await read_mail(http, to)

    async def ops_messages(self) -> list[str]:
        """The texts posted to the ops webhook, oldest first."""
        self._home.require()
        return ops_chat.read_messages(self._home)

    @property
    def _services(self) -> Mapping[str, Service]:
        return WITH_REAL_NODE if self.node == "real" else SERVICES

    def _service(self, name: str) -> Service:
        if name not in self._services:
            raise Refused(f"the local stack has no service named {name!r}; choose from {', '.join(self._services)}")
        return self._services[name]

    def _daemon(self, name: str) -> Daemon:
        return self._home.daemon(self._service(name).name)

    async def _assign_ports(self) -> None:
        before = self._home.ports() if self._home.exists() else {}
        after = dict(before)
        for service in self._services.values():
            for name in service.ports:
                if name not in before or (self.pid(service.name) is None and not ports.is_free(before[name])):
                    after[name] = ports.pick_free(after.values())
        if before and before != after:
            # Running services would keep calling an old address, or never learn a new one.
            await self._stop_all(self._services)
        self._home.assign_ports(after)

    async def _start_all(self, names: Collection[str]) -> None:
        starts: dict[str, asyncio.Task[None]] = {}

        async def start_in_turn(name: str) -> None:
            await asyncio.gather(*(starts[need] for need in self._services[name].needs if need in starts))
            await self.start(name)

        try:
            async with asyncio.TaskGroup() as group:
                starts.update({name: group.create_task(start_in_turn(name)) for name in names})
        except* Refused as failures:
            raise failures.exceptions[0] from None

    async def _stop_all(self, names: Collection[str]) -> None:
        stops: dict[str, asyncio.Task[None]] = {}

        async def stop_in_turn(name: str) -> None:
            await asyncio.gather(*(stops[user] for user in names if name in self._services[user].needs))
            await self.stop(name)

        stops.update({name: asyncio.create_task(stop_in_turn(name)) for name in names})
        await asyncio.gather(*stops.values())

    async def _spawn(self, service: Service, extra: Mapping[str, str]) -> None:
        for port in map(self._home.port, service.ports):
            if not ports.is_free(port):
                raise Refused(f"another program has {service.name}'s port {port}; `clawctl dev up` picks a new one")
        env = environment.for_service({**self.env(), **service.env(self._home), **extra}, os.environ)
        if service.prepare:
            await service.prepare(self._home, env)
        try:
            self._daemon(service.name).spawn(service.command(self._home), env)
        except OSError as error:
            raise Refused(f"cannot start {service.name}: {error}; run `clawctl dev up`") from error

    async def _wait_until_ready(self, service: Service) -> None:
        daemon = self._daemon(service.name)
        deadline = time.monotonic() + _START_SECONDS
        while not await service.is_ready(self._home):
            alive = daemon.find() is not None
            if not alive or time.monotonic() > deadline:
                fact = f"is not ready after {_START_SECONDS}s" if alive else "exited while starting"
                raise Refused(f"{service.name} {fact}; {self.log(service.name)} ends:\n{daemon.log_tail()}")
            await asyncio.sleep(0.1)

    async def _control(self, name: str, path: str, body: object) -> Any:
        async with self._calling(name) as http:
            reply = await http.put(path, json=body, headers={"X-Internal-Key": self._home.proxy_key.read_text()})
            if reply.status == HTTPStatus.CONFLICT:
                raise Refused(await reply.text())
            reply.raise_for_status()
            return await reply.json()

    @asynccontextmanager
    async def _calling(self, name: str) -> AsyncIterator[aiohttp.ClientSession]:
        url = self.url(name)
        if self.pid(name) is None:
            raise Refused(f"{name} is not running; run `clawctl dev start {name}`")
        try:
            async with aiohttp.ClientSession(url) as http:
                yield http
        except aiohttp.ClientError as error:
            raise Refused(f"the call to {name} failed: {error}; see {self.log(name)}") from error
