"""Two workers behind faulty relays, and the killing of everything."""

import asyncio
import os
import ssl
import sys
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import urlsplit

import yaml

from devstack.faults import KubeFront, Mood, Relay
from devstack.home import Home, write_private

VICTIMS = (
    "worker",
    "second worker",
    "temporal",
    "postgres",
    "apiserver",
    "worker",
    "second worker",
    "temporal",
    "postgres",
)
# The product's own, since a storm is slow and an outage must not count as a failure.
DEADLINES = {"STOP": 90, "SCHEDULE": 300, "READY": 60, "DELETE": 120}


class Mayhem:
    def __init__(self, stack, rng, front, relays, env):
        self.stack, self.rng, self.front, self.relays, self.env = stack, rng, front, relays, env
        self.kills, self.second = Counter(), None

    @classmethod
    @asynccontextmanager
    async def around(cls, stack, rng):
        home = Home(stack.directory)
        async with AsyncExitStack() as opened:
            tls = ssl.create_default_context(cafile=home.certificate)
            front = await opened.enter_async_context(KubeFront.to(stack.url("apiserver"), tls, rng))
            relays = {
                name: await opened.enter_async_context(Relay.to(urlsplit(stack.url(name)).port))
                for name in ("token-proxy", "stripe", "smtp")
            }
            config = yaml.safe_load(home.kubeconfig.read_text())
            config["clusters"][0]["cluster"] = {"server": front.url}
            write_private(kubeconfig := stack.directory / "kubeconfig-through-faults", yaml.safe_dump(config))
            env = {f"CLAW_{phase}_SECONDS": str(seconds) for phase, seconds in DEADLINES.items()} | {
                "KUBECONFIG": str(kubeconfig),
                "CLAW_TOKEN_PROXY_URL": f"http://127.0.0.1:{relays['token-proxy'].port}",
                "CLAW_STRIPE_URL": f"http://127.0.0.1:{relays['stripe'].port}",
                "CLAW_SMTP_URL": f"smtp+insecure://127.0.0.1:{relays['smtp'].port}",
            }
            mayhem = cls(stack, rng, front, relays, env)
            try:
                await mayhem.stop_workers()
                await mayhem.start("second worker")
                await mayhem.start("worker")
                yield mayhem
            finally:
                await mayhem.stop_workers()

    async def stop_workers(self):
        await self.kill("worker")
        await self.kill("second worker")

    async def kill(self, name):
        if name != "second worker":
            await self.stack.kill(name)
        elif self.second and self.second.returncode is None:
            self.second.kill()
            await self.second.wait()

    async def start(self, name):
        if name != "second worker":
            await self.stack.start(name, self.env if name == "worker" else {})
            return
        with self.stack.log("worker").with_name("second-worker.log").open("ab") as log:
            env = os.environ | self.env | {"CLAW_HTTP_PORT": "0"}
            self.second = await asyncio.create_subprocess_exec(sys.executable, "-m", "worker", env=env, stderr=log)

    async def rage(self, kills, until):
        """At least so many kills, and on for as long as `until` is not done."""
        moods = asyncio.create_task(self._change_moods())
        try:
            while self.kills.total() < kills or not until.done():
                await asyncio.sleep(self.rng.uniform(0.5, 2))
                victim = VICTIMS[self.kills.total() % len(VICTIMS)]
                await self.kill(victim)
                self.kills[victim] += 1
                await asyncio.sleep(self.rng.uniform(0, 1))
                await self.start(victim)
        finally:
            moods.cancel()
            self.front.throttled_share = 0
            for relay in self.relays.values():
                relay.mood = Mood.WELL

    async def _change_moods(self):
        while True:
            for relay in self.relays.values():
                (relay.mood,) = self.rng.choices(list(Mood), (5, 1, 1, 1))
            self.front.throttled_share = self.rng.choice((0, 0, 0.02, 0.2))
            if self.rng.random() < 0.2:
                await self.front.expire_watches()
            await asyncio.sleep(1)

    def tally(self):
        faults = {f"{name} faults": relay.faults for name, relay in self.relays.items()}
        return dict(self.kills) | faults | {"429s": self.front.throttled, "expired watches": self.front.expired}
