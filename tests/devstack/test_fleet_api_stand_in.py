import asyncio
import hashlib
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from devstack.stack import Stack

APP = "/v1/apps/a"
AMOUNTS = {"cpu": "1", "memory": "1Gi"}
SPEC = {
    "box_id": str(uuid4()),
    "revision": "one",
    "running": True,
    "image": "agent:1",
    "env": {"MODE": "plain"},
    "secrets": {"TOKEN": "hush"},
    "resources": {"requests": AMOUNTS, "limits": AMOUNTS},
    "volume": {"path": "/data", "size": "1Gi"},
    "user": 1000,
    "probe": {"port": 8080, "ready_path": "/readyz", "live_path": "/healthz"},
}


@pytest.fixture
async def alone(home):
    stack = Stack(home.root)
    await stack.start("fleet-api")
    key = Path(stack.env()["CLAW_TARGET_CREDENTIALS"], "fleet").read_text()
    headers = {"Authorization": f"Bearer {key}"}
    async with httpx.AsyncClient(base_url=stack.url("fleet-api"), headers=headers, trust_env=False) as http:
        yield stack, http
    await stack.down()


async def put(http, **changes):
    return (await http.put(APP, json=SPEC | changes)).json()["status"]


async def reaches(http, phase):
    async with asyncio.timeout(5):
        while (await http.get(APP)).json().get("status", {}).get("phase") != phase:
            await asyncio.sleep(0.02)


async def test_an_app_restarts_only_for_a_new_revision_and_outlives_the_service(alone):
    stack, http = alone
    assert (await put(http))["phase"] == "starting"
    await reaches(http, "ready")
    await stack.kill("fleet-api")
    assert "fleet-api" not in [service.name for service in await stack.status()]
    await stack.start("fleet-api")
    assert (await http.get(APP)).json()["spec"] == SPEC | {"secrets": {"TOKEN": hashlib.sha256(b"hush").hexdigest()}}
    assert (await put(http, env={}))["phase"] == "ready"
    assert (await put(http, revision="two"))["phase"] == "starting"
    assert (await put(http, running=False))["phase"] == "stopping"
    await reaches(http, "stopped")
    assert (await http.delete(APP)).status_code == 202
    await reaches(http, None)
    assert (await http.delete(APP)).status_code == 404


async def test_a_refusal_changes_nothing(alone):
    stack, http = alone
    await put(http)
    await stack.set_fleet_api(suspends=False)
    replies = [
        await http.put(APP, json=SPEC | {"revision": "two"}, headers={"Authorization": "Bearer wrong"}),
        await http.put(APP, json=SPEC | {"secrets": ["hush"]}),
        await http.put(APP, json=SPEC | {"box_id": str(uuid4())}),
        await http.put(APP, json=SPEC | {"running": False}),
    ]
    assert [reply.status_code for reply in replies] == [401, 400, 409, 501]
    assert not any("hush" in reply.json()["error"] for reply in replies)
    assert (await http.get(APP)).json()["spec"] | {"secrets": SPEC["secrets"]} == SPEC


async def test_a_failing_image_takes_down_a_running_app(alone):
    stack, http = alone
    await put(http)
    await stack.set_fleet_api(failing_images=["agent:*"])
    failed = {"phase": "failed", "revision": "one", "restarts": 1, "message": "exit code 1"}
    assert (await http.get(APP)).json()["status"] == failed
    await stack.set_fleet_api()
    await reaches(http, "ready")
    assert [(await put(http, revision=revision))["restarts"] for revision in ("one", "two")] == [1, 0]


async def test_pages_follow_the_order_of_ids(alone):
    _, http = alone
    for app_id in "cab":
        await http.put(f"/v1/apps/{app_id}", json=SPEC)
    pages = [(await http.get("/v1/apps", params={"after": after, "limit": 2})).json() for after in ("", "b", "c")]
    assert [[app["id"] for app in page["apps"]] for page in pages] == [["a", "b"], ["c"], []]
