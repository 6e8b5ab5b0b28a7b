"""The namespaces and the cgroup that hold the real node.

Its links, rules, mounts and containers exist only in those namespaces, so the kernel removes them when containerd ends.
"""

import ctypes
import hashlib
import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from devstack.home import Home
from devstack.real.addresses import BRIDGE, NODE_ADDRESS, POD_RANGE, SERVICE_RANGE
from domain.errors import Refused

_CGROUPS = Path("/sys/fs/cgroup")
_CLONE_NEWNET = 0x40000000
# The kubelet overwrites these, and no namespace confines them.
_HOST_SETTINGS = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)
_SET_UP = f"""
mount -t tmpfs tmpfs /run
for path in /var/lib/kubelet /var/lib/cni /var/log; do
    mkdir -p $path "$0$path"
    mount --bind "$0$path" $path
done
for setting in {shlex.join(_HOST_SETTINGS)}; do
    cat /proc/sys/$setting > /run/${{setting##*/}}
    mount --bind /run/${{setting##*/}} /proc/sys/$setting
done
mount --make-rshared /
ip link set lo up
ip link add {BRIDGE} address 02:00:00:00:00:01 type bridge
ip address add {NODE_ADDRESS}/{POD_RANGE.prefixlen} dev {BRIDGE}
ip link set {BRIDGE} up
ip route add {SERVICE_RANGE} dev {BRIDGE}
echo 1 > /proc/sys/net/ipv4/ip_forward
# The shell stays as process 1, to reap the shims that containerd orphans.
"$@" &
wait $!
"""


def in_new_sandbox(home: Home, *command: str) -> list[str]:
    namespaces = ("--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
    return ["unshare", *namespaces, "sh", "-ec", _SET_UP, str(home.node_data), *command]


def _namespaces(home: Home) -> Path:
    holder = home.daemon("containerd").find()
    if holder is None:
        raise Refused("containerd is not running; run `clawctl dev up`")
    return Path(f"/proc/{holder.pid}/ns")


def in_sandbox(home: Home, *command: object) -> list[str]:
    held = _namespaces(home)
    return ["nsenter", f"--net={held}/net", f"--mount={held}/mnt", f"--pid={held}/pid_for_children", *map(str, command)]


def on_node_network(home: Home, *command: object) -> list[str]:
    return ["nsenter", f"--net={_namespaces(home)}/net", *map(str, command)]


def node_socket(home: Home) -> socket.socket:
    """A socket stays on the network where it was made, whichever process uses it."""
    with _visiting(_namespaces(home) / "net"):
        made = socket.socket()
    made.setblocking(False)
    return made


@contextmanager
def _visiting(network: Path) -> Iterator[None]:
    def enter(descriptor: int) -> None:
        if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    with Path("/proc/thread-self/ns/net").open() as own, network.open() as other:
        enter(other.fileno())
        try:
            yield
        finally:
            enter(own.fileno())


def cgroup_name(home: Home) -> str:
    return f"claw-{hashlib.sha256(bytes(home.root)).hexdigest()[:12]}"


def cgroups(home: Home) -> list[Path]:
    """One for each hierarchy under cgroup v1, and a single one under v2."""
    unified = (_CGROUPS / "cgroup.controllers").exists()
    return [root / cgroup_name(home) for root in ([_CGROUPS] if unified else _CGROUPS.iterdir()) if root.is_dir()]


def remove_cgroups(home: Home) -> None:
    for cgroup in cgroups(home):
        for directory, _, _ in os.walk(cgroup, topdown=False):
            with suppress(FileNotFoundError):
                Path(directory).rmdir()
