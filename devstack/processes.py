"""Detached processes, known by pid and start time so that a reused pid is never signalled."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil


class Daemon:
    def __init__(self, record: Path, log: Path) -> None:
        self._record = record
        self._log = log

    def spawn(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        with self._log.open("ab") as log:
            child = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        started = _start_time(psutil.Process(child.pid))
        draft = self._record.with_suffix(".draft")
        draft.write_text(json.dumps({"pid": child.pid, "started": started}))
        draft.replace(self._record)
        # A long-lived caller, such as a test run, would otherwise collect zombies.
        threading.Thread(target=child.wait, daemon=True).start()

    def find(self) -> psutil.Process | None:
        with suppress(FileNotFoundError, psutil.NoSuchProcess, psutil.AccessDenied):
            record = json.loads(self._record.read_text())
            process = psutil.Process(record["pid"])
            if abs(_start_time(process) - record["started"]) < 0.005 and _is_alive(process):
                return process
        return None

    async def kill(self) -> None:
        """SIGKILL the whole tree. Postgres's children each lead a session, so the group would not do."""
        if process := self.find():
            with suppress(psutil.NoSuchProcess):
                process.suspend()  # so that it cannot fork between the listing and the kill
            await _kill(_tree(process))

    async def stop(self, request: signal.Signals, seconds: float) -> None:
        """Ask the process to end, and kill whatever is left of its tree after `seconds`."""
        if process := self.find():
            tree = _tree(process)
            with suppress(psutil.NoSuchProcess):
                process.send_signal(request)
                process.resume()
            await _wait([process], seconds)
            await _kill([*tree, *_tree(process)])

    def log_tail(self, lines: int = 15) -> str:
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - 8192))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-lines:])


async def wait_until_reaped(processes: Sequence[psutil.Process]) -> None:
    """An ended orphan is listed until init collects it, which some containers do late or never."""
    await _wait(processes, 3, psutil.Process.is_running)


def _start_time(process: psutil.Process) -> float:
    # Linux counts from boot, and its idea of the boot time moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0)


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A zombie's other threads hold its ports and file locks until they too have exited.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def _tree(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


async def _kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    await _wait(processes, 10)


async def _wait(
    processes: Sequence[psutil.Process], seconds: float, remains: Callable[[psutil.Process], bool] = _is_alive
) -> None:
    deadline = time.monotonic() + seconds
    while any(map(remains, processes)) and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
