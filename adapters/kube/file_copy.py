"""Copies a directory from one running pod to another, through this process."""

import re
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass

from adapters.kube.api import KubeApi
from adapters.kube.commands import CommandFailed, execute
from domain.errors import Refused
from domain.manifests import Object

_ROUNDS = 12
_FIND = "find . -mindepth 1 -path ./lost+found -prune -o"
# sha256sum doubles a backslash in a name and starts that line with one, so the other lines do the same.
_NAMES = r"-print0 | tr '\n\0' '\1\n' | sed -e 's/\\/\\\\/g' -e 's/^/\\{0}  /'"
_LIST = f"{_FIND} -type d {_NAMES.format('d')} && {_FIND} -type l {_NAMES.format('l')}"
_LIST += f" && {_FIND} -type f -exec sha256sum {{}} +"
_ESCAPES = {b"\\\\": b"\\", b"\\n": b"\n", b"\\r": b"\r", b"\1": b"\n"}


@dataclass(frozen=True)
class Directory:
    api: KubeApi
    pod: Object
    path: str

    def run(self, script: str, stdin: AsyncIterator[bytes] | None = None) -> AsyncIterator[bytes]:
        return execute(self.api, self.pod, f"cd {self.path} && {script}", stdin)

    async def output(self, script: str, stdin: AsyncIterator[bytes] | None = None) -> bytes:
        return b"".join([data async for data in self.run(script, stdin)])

    async def listing(self) -> dict[bytes, bytes]:
        """Each file's SHA-256 by its name; `d` for a directory and `l` for a link."""
        entries = {}
        for line in filter(None, (await self.output(_LIST)).split(b"\n")):
            content, _, name = line.partition(b"  ")
            if content.startswith(b"\\"):
                name = re.sub(rb"\\[\\nr]|\x01", lambda match: _ESCAPES[match[0]], name)
            entries[name] = content.lstrip(b"\\")
        return entries


async def mirror(source: Directory, copy: Directory) -> int:
    """Returns the number of files, once the source has been seen to equal a copy that was made before.

    Each file then stood still between its copying and its checksum, so the copy is of one moment,
    and a database in it is whole although the agent was running.
    """
    fault = "they keep changing"
    for _ in range(_ROUNDS):
        have = await copy.listing()
        try:
            want = await source.listing()
        except CommandFailed as error:
            # A file that goes while it is being read fails the listing.
            fault = str(error)
            continue
        if want == have:
            return sum(content != b"d" for content in want.values())
        stale = [name for name in have if have[name] != want.get(name)]
        await copy.output("xargs -0 -r rm -rf", _names(stale))
        archive = _archive(source, sorted(name for name in want if want[name] != have.get(name)))
        await copy.output(
            "tar -x --ignore-zeros --preserve-permissions --delay-directory-restore && sync -f .", archive
        )
    raise Refused(f"no copy of the agent's files matched them in {_ROUNDS} tries: {fault}")


async def _names(names: Iterable[bytes]) -> AsyncIterator[bytes]:
    yield b"".join(name + b"\0" for name in names)


async def _archive(source: Directory, names: list[bytes]) -> AsyncIterator[bytes]:
    # tar fails on a file that changes under it, which the next round finds.
    with suppress(CommandFailed):
        async for data in source.run("xargs -0 -r tar -c --no-recursion -f -", _names(names)):
            yield data
    # An empty archive, in case there was nothing to send.
    yield bytes(10240)
