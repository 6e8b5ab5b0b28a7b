"""The only way between the node's network and this machine: fixed ports, each passed to one of the stack's own."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from devstack.home import Home
from devstack.ports import HOST
from devstack.real.addresses import API_PORT, NODE_ADDRESS, PLATFORM_PORTS
from devstack.real.sandbox import node_socket

Address = tuple[str, int]
NewSocket = Callable[[], socket.socket]


async def start_relays(home: Home) -> list[asyncio.Server]:
    inside = partial(node_socket, home)
    api, kubelet = (HOST, home.port("apiserver")), (HOST, home.port("kubelet"))
    outward = {(NODE_ADDRESS, port): (HOST, home.port(name)) for name, port in PLATFORM_PORTS.items()}
    # The node's own programs use the stack's kubeconfig as it is.
    outward |= {(NODE_ADDRESS, API_PORT): api, api: api}
    servers = [await _relay(inside, source, socket.socket, target) for source, target in outward.items()]
    return [*servers, await _relay(socket.socket, kubelet, inside, kubelet)]


async def _relay(near: NewSocket, source: Address, far: NewSocket, target: Address) -> asyncio.Server:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection(sock=await connect(far(), target))
            with closing(far_writer):
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    listener = near()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(source)
    return await asyncio.start_server(serve, sock=listener)


async def connect(fresh: socket.socket, target: Address) -> socket.socket:
    fresh.setblocking(False)
    try:
        await asyncio.get_running_loop().sock_connect(fresh, target)
    except OSError:
        fresh.close()
        raise
    return fresh


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
