"""The API server's record of who wrote what."""

import json
from collections.abc import Mapping
from typing import Any

from devstack.home import SYSTEM_USER, Home

_NOISE = {"": ["events", "*/status"], "apps": ["*/status"], "coordination.k8s.io": [], "events.k8s.io": []}
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted", "Panic"],
    "rules": [
        {"level": "None", "users": [SYSTEM_USER, "system:apiserver"]},
        {"level": "None", "resources": [{"group": group, "resources": names} for group, names in _NOISE.items()]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


def options(home: Home) -> dict[str, object]:
    return {
        "audit-policy-file": home.run / "audit-policy.json",
        "audit-log-path": home.log("audit"),
        "audit-log-mode": "blocking",
        "audit-log-maxsize": 20,
        "audit-log-maxbackup": 1,
    }


async def write_policy(home: Home, _: Mapping[str, str]) -> None:
    (home.run / "audit-policy.json").write_text(json.dumps(_POLICY))


def read_entries(home: Home) -> list[dict[str, Any]]:
    # A rotated file is `audit-TIME.log`, which sorts first. What follows the last newline is still being written.
    files = sorted(home.logs.glob("audit*.log"))
    return [json.loads(line) for file in files for line in file.read_bytes().split(b"\n")[:-1]]
