"""Redis, fetched when it is first started."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import closing

from devstack.home import Home, write_private
from devstack.ports import HOST
from devstack.programs import REDIS_PINS, install_programs
from devstack.service import Service


async def _prepare(home: Home, _: Mapping[str, str]) -> None:
    programs = await install_programs(REDIS_PINS)
    for name in ("redis-server", "redis-cli"):
        home.link_tool(programs / name)
    # In a file, because any user can read a command line.
    configuration = f"""
        bind {HOST}
        port {home.port("redis")}
        requirepass {home.redis_password.read_text()}
        dir {json.dumps(str(home.data), ensure_ascii=False)}
        appenddirname redis
        appendonly yes
        appendfsync no
        save ""
    """
    write_private(home.credentials / "redis.conf", configuration)


async def _is_ready(home: Home) -> bool:
    try:
        async with asyncio.timeout(3):
            reader, writer = await asyncio.open_connection(HOST, home.port("redis"))
            with closing(writer):
                writer.write(f"AUTH {home.redis_password.read_text()}\r\nPING\r\n".encode())
                return [await reader.readline(), await reader.readline()] == [b"+OK\r\n", b"+PONG\r\n"]
    except OSError:
        return False


REDIS = Service(
    "redis",
    lambda home: [str(home.tools / "redis-server"), str(home.credentials / "redis.conf")],
    _is_ready,
    optional=True,
    prepare=_prepare,
)
