"""Signs events and posts them to one endpoint, again and again until it takes them."""

import asyncio
import hmac
import json
import sqlite3
import time
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
from pydantic import BaseModel

from devstack.stripe.records import Table
from devstack.stripe.shapes import Json
from domain.errors import Refused

# About five minutes in all.
_RETRY_SECONDS = (0.5, 1, 2, 4, *[5] * 60)


class Undelivered(BaseModel):
    event: Json


class Webhooks:
    _http: aiohttp.ClientSession

    def __init__(self, database: sqlite3.Connection, url: str, secret: str) -> None:
        self._undelivered = Table(database, Undelivered)
        self._url = url
        self._secret = secret
        self._retries: set[asyncio.Task[None]] = set()

    async def running(self, _: object) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as self._http:
            for waiting in self._undelivered.values():
                self._retry_later(waiting.event)
            yield
            for task in self._retries:
                task.cancel()

    async def send(self, event: Json) -> int:
        body, now = json.dumps(event), int(time.time())
        signature = hmac.new(self._secret.encode(), f"{now}.{body}".encode(), "sha256").hexdigest()
        headers = {"Stripe-Signature": f"t={now},v1={signature}", "Content-Type": "application/json"}
        try:
            async with self._http.post(self._url, data=body, headers=headers, allow_redirects=False) as reply:
                await reply.read()
                return reply.status
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Refused(f"{self._url} did not answer; run `clawctl dev start billing`") from error

    async def deliver(self, events: list[Json]) -> None:
        """Try each event once, in order, and leave the refused ones to the background."""
        self._undelivered.update({event["id"]: Undelivered(event=event) for event in events})
        for event in events:
            if await self._taken(event):
                del self._undelivered[event["id"]]
            else:
                self._retry_later(event)

    async def _taken(self, event: Json) -> bool:
        with suppress(Refused):
            return 200 <= await self.send(event) < 300
        return False

    def _retry_later(self, event: Json) -> None:
        task = asyncio.create_task(self._retry(event))
        self._retries.add(task)
        task.add_done_callback(self._retries.discard)

    async def _retry(self, event: Json) -> None:
        for seconds in _RETRY_SECONDS:
            await asyncio.sleep(seconds)
            if await self._taken(event):
                break
        else:
            print(f"gave up on {event['type']} {event['id']}", flush=True)
        del self._undelivered[event["id"]]
