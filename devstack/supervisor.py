"""Starts and stops the services of one directory, in the order that they need."""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp

from devstack import environment, ports
from devstack.home import Home
from devstack.locks import locked
from devstack.processes import Daemon, wait_until_reaped
from devstack.service import Service
from domain.errors import Refused

_START_SECONDS = 90


@dataclass(frozen=True)
class ServiceStatus:
    name: str
    pid: int | None
    ready: bool
    url: str
    log: str


class Supervisor(ABC):
    def __init__(self, directory: Path) -> None:
        self.directory = directory.expanduser().resolve()
        self._home = Home(self.directory)

    @property
    @abstractmethod
    def _services(self) -> Mapping[str, Service]: ...

    @abstractmethod
    def env(self) -> dict[str, str]: ...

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
                command = f"start {need}" if self._services[need].optional else "up"
                raise Refused(f"{name} needs {need}, which is not running; run `clawctl dev {command}`")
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
        listed = [name for name, service in self._services.items() if not service.optional or self.pid(name)]
        return await asyncio.gather(*map(inspect, listed))

    def url(self, name: str) -> str:
        return self._home.url(name)

    def log(self, name: str) -> Path:
        return self._home.log(self._service(name).name)

    def pid(self, name: str) -> int | None:
        process = self._daemon(name).find()
        return process.pid if process else None

    @property
    def _names(self) -> list[str]:
        return list(self._services)

    def _service(self, name: str) -> Service:
        if name not in self._services:
            raise Refused(f"the local stack has no service named {name!r}; choose from {', '.join(self._names)}")
        return self._services[name]

    def _daemon(self, name: str) -> Daemon:
        return self._home.daemon(self._service(name).name)

    async def _assign_ports(self, reserved: Collection[int] = ()) -> None:
        before = self._home.ports() if self._home.exists() else {}
        after = dict(before)
        for service in self._services.values():
            for name in service.ports:
                if name not in before or (self.pid(service.name) is None and not ports.is_free(before[name])):
                    after[name] = ports.pick_free([*after.values(), *reserved])
        if before and before != after:
            # Running services would keep calling an old address, or never learn a new one.
            await self._stop_all(self._services)
        self._home.assign_ports(after)

    async def _start_all(self, names: Collection[str]) -> None:
        """A failure stops what this call started."""
        dead = [name for name in names if self.pid(name) is None]
        try:
            await self._start_in_order(names)
        except BaseException:
            await self._stop_all(dead)
            raise

    async def _start_in_order(self, names: Collection[str]) -> None:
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
