"""Mailpit, which takes the stack's email and sends none of it on."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import aiohttp

from devstack.home import Home
from devstack.service import Service, answers, flags


@dataclass(frozen=True)
class Mail:
    time: datetime
    to: list[str]
    subject: str
    text: str
    html: str
    message_id: str


def _command(home: Home) -> list[str]:
    options = {
        "database": home.data / "mailpit.db",
        "listen": home.address("mailpit"),
        "smtp": home.address("smtp"),
        "max": 0,
    }
    return [home.program("mailpit"), *flags(options), "--disable-version-check", "--smtp-disable-rdns"]


MAILPIT = Service("mailpit", _command, answers("mailpit", "/readyz"), extra_ports=("smtp",))


async def read_mail(http: aiohttp.ClientSession, to: str | None) -> list[Mail]:
    async def get(path: str, **query: str | int) -> Any:
        async with http.get(f"/api/v1/{path}", params=query, raise_for_status=True) as reply:
            return await reply.json()

    # One page for everything, because new mail would shift the later ones.
    everything = 1_000_000
    found = await (get("search", query=f'to:"{to}"', limit=everything) if to else get("messages", limit=everything))
    mail = []
    for summary in reversed(found["messages"]):
        recipients = [recipient["Address"] for recipient in summary["To"] or ()]
        # The search also matches parts of addresses.
        if not to or to.lower() in map(str.lower, recipients):
            body = await get(f"message/{summary['ID']}")
            received = datetime.fromisoformat(summary["Created"]).astimezone(UTC)
            mail.append(Mail(received, recipients, body["Subject"], body["Text"], body["HTML"], body["MessageID"]))
    return mail
