"""What the real node needs of this machine, and how it runs the machine's programs."""

import asyncio
import os
import shutil
import subprocess

from domain.errors import Refused

_DEBIAN_PACKAGES = {
    "buildah": "buildah",
    "containerd": "containerd",
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "mkfs.xfs": "xfsprogs",
    "nft": "nftables",
    "runc": "runc",
}


def require_host() -> None:
    if os.geteuid() != 0:
        raise Refused("the real node needs root, to run containers and to make network namespaces and mounts")
    if missing := [package for program, package in _DEBIAN_PACKAGES.items() if not shutil.which(program)]:
        raise Refused(f"the real node needs some Debian packages; run: apt-get install {' '.join(missing)}")


async def execute(*command: object) -> str:
    words = list(map(str, command))
    done = await asyncio.to_thread(subprocess.run, words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        ending = "\n".join((done.stdout + done.stderr).splitlines()[-25:])
        raise Refused(f"`{' '.join(words)}` failed:\n{ending}")
    return done.stdout.strip()
