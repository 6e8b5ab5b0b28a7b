"""The fleet's apps, a file each. A phase follows from the clock, so a restart interrupts no transition."""

import hashlib
import time
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from uuid import UUID

from aiohttp import web
from pydantic import BaseModel

from devstack.home import write_private

_TRANSITION_SECONDS = 0.2


class _Strict(BaseModel, strict=True, extra="forbid"):
    pass


class Amounts(_Strict):
    cpu: str
    memory: str


class Resources(_Strict):
    requests: Amounts
    limits: Amounts


class Volume(_Strict):
    path: str
    size: str


class Probe(_Strict):
    port: int
    ready_path: str
    live_path: str


class Spec(_Strict):
    box_id: UUID
    revision: str
    running: bool
    image: str
    env: dict[str, str]
    secrets: dict[str, str]
    resources: Resources
    volume: Volume
    user: int
    probe: Probe


class Behaviour(_Strict):
    suspends: bool = True
    failing_images: tuple[str, ...] = ()


class App(BaseModel):
    id: str
    spec: Spec
    settles_at: float = 0
    restarts: int = 0
    deleting: bool = False

    @property
    def settled(self) -> bool:
        return time.time() >= self.settles_at


class Apps:
    def __init__(self, directory: Path) -> None:
        self._files, self._behaviour_file = directory / "apps", directory / "behaviour.json"
        self._files.mkdir(parents=True, exist_ok=True)
        self._apps = {file.stem: App.model_validate_json(file.read_bytes()) for file in self._files.glob("*.json")}
        stored = self._behaviour_file.read_text() if self._behaviour_file.exists() else "{}"
        self._behaviour = Behaviour.model_validate_json(stored)

    def set_behaviour(self, behaviour: Behaviour) -> None:
        self._behaviour = behaviour
        write_private(self._behaviour_file, behaviour.model_dump_json())
        for app in list(filter(self._fails, self._apps.values())):
            self._save(app)

    def put(self, app_id: str, spec: Spec) -> App:
        old = self._find(app_id)
        if old and old.deleting:
            raise web.HTTPServiceUnavailable(text="the app is being deleted")
        if old and old.spec.box_id != spec.box_id:
            raise web.HTTPConflict(text=f"the app belongs to box {old.spec.box_id}")
        if not spec.running and not self._behaviour.suspends:
            raise web.HTTPNotImplemented(text="this platform cannot suspend an app")
        spec.secrets = {name: hashlib.sha256(value.encode()).hexdigest() for name, value in spec.secrets.items()}
        app = App(id=app_id, spec=spec, settles_at=old.settles_at if old else 0)
        if old and old.spec.revision == spec.revision:
            app.restarts = old.restarts
        if _instance(spec) != (_instance(old.spec) if old else None):
            app.settles_at = time.time() + _TRANSITION_SECONDS
        self._save(app)
        return app

    def get(self, app_id: str) -> App:
        if app := self._find(app_id):
            return app
        raise web.HTTPNotFound(text="no such app")

    def page(self, after: str, limit: int) -> list[App]:
        return [app for app_id in sorted(self._apps) if app_id > after and (app := self._find(app_id))][:limit]

    def delete(self, app_id: str) -> App:
        app = self.get(app_id)
        if not app.deleting:
            app.deleting, app.settles_at = True, time.time() + _TRANSITION_SECONDS
            self._save(app)
        return app

    def render(self, app: App) -> dict[str, Any]:
        phase = self._phase(app)
        message = "exit code 1" if phase == "failed" else ""
        status = {"phase": phase, "revision": app.spec.revision, "restarts": app.restarts, "message": message}
        return {"id": app.id, "spec": app.spec.model_dump(mode="json"), "status": status}

    def _phase(self, app: App) -> str:
        if app.deleting:
            return "deleting"
        if self._fails(app):
            return "failed"
        if app.spec.running:
            return "ready" if app.settled else "starting"
        return "stopped" if app.settled else "stopping"

    def _fails(self, app: App) -> bool:
        return app.spec.running and any(fnmatchcase(app.spec.image, glob) for glob in self._behaviour.failing_images)

    def _find(self, app_id: str) -> App | None:
        app = self._apps.get(app_id)
        if app and app.deleting and app.settled:
            del self._apps[app_id]
            (self._files / f"{app_id}.json").unlink()
            return None
        return app

    def _save(self, app: App) -> None:
        if self._fails(app):
            app.restarts = 1
        write_private(self._files / f"{app.id}.json", app.model_dump_json())
        self._apps[app.id] = app


def _instance(spec: Spec) -> str | None:
    return spec.revision if spec.running else None
