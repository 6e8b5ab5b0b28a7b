"""Loopback ports for the stack's services."""

import random
import socket
from collections.abc import Collection

HOST = "127.0.0.1"

# Below the ephemeral range, so that no outgoing connection takes the port of a service while it is down.
_CANDIDATES = range(20_000, 30_000)


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def pick_free(taken: Collection[int]) -> int:
    # The system's generator, because two stacks started by seeded tests must not pick alike.
    shuffled = random.SystemRandom().sample(_CANDIDATES, 500)
    return next(port for port in shuffled if port not in taken and is_free(port))
