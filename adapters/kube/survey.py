"""The state of every box, from a few paged list calls."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from adapters.kube.api import KubeApi
from domain.manifests import GATEWAY, GATEWAY_SELECTOR, POLICY, QUOTA, SECRET, VOLUME, Object
from domain.readiness import DONE, Observation, diagnose

_PARTS = {
    SECRET: "/api/v1/secrets",
    QUOTA: "/api/v1/resourcequotas",
    POLICY: "/apis/networking.k8s.io/v1/networkpolicies",
    VOLUME: "/api/v1/persistentvolumeclaims",
}
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


@dataclass
class Found:
    missing: set[str] = field(default_factory=lambda: {*_PARTS, GATEWAY})
    # Kubernetes keeps a deleted claim for as long as a pod uses it.
    volume_doomed: bool = False
    # None without a Deployment.
    replicas: int | None = None
    seen: Observation | None = None


async def survey(api: KubeApi) -> defaultdict[str, Found]:
    """By namespace."""
    found: defaultdict[str, Found] = defaultdict(Found)

    async def parts(name: str, path: str) -> None:
        # Listing by name needs the right to read that one name, where listing by label needs all Secrets.
        async for page in api.pages(path, accept=_METADATA_ONLY, fieldSelector=f"metadata.name={name}"):
            for item in page["items"]:
                box = found[item["metadata"]["namespace"]]
                box.missing.discard(name)
                box.volume_doomed |= name == VOLUME and "deletionTimestamp" in item["metadata"]

    async def deployments() -> None:
        unready: dict[str, Object] = {}
        async for page in api.pages("/apis/apps/v1/deployments", labelSelector=GATEWAY_SELECTOR):
            for item in page["items"]:
                namespace = item["metadata"]["namespace"]
                found[namespace].missing.discard(GATEWAY)
                found[namespace].seen, found[namespace].replicas = DONE, item["spec"]["replicas"]
                if not item["status"].get("readyReplicas"):
                    unready[namespace] = {"status": item["status"], "replicas": item["spec"]["replicas"]}
        pods: defaultdict[str, list[Object]] = defaultdict(list)
        if any(item["replicas"] for item in unready.values()):
            async for page in api.pages("/api/v1/pods", labelSelector=GATEWAY_SELECTOR):
                for pod in page["items"]:
                    if pod["metadata"]["namespace"] in unready:
                        pods[pod["metadata"]["namespace"]].append(pod)
        for namespace, item in unready.items():
            found[namespace].seen = diagnose(item, pods[namespace])

    await asyncio.gather(deployments(), *(parts(name, path) for name, path in _PARTS.items()))
    return found
