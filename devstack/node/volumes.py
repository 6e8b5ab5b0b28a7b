"""A storage provisioner whose volumes hold nothing."""

from adapters.kube.api import KubeApi
from adapters.kube.mirror import Mirror
from devstack.node.queue import WorkQueue
from domain.manifests import Object

_CLASS = "simulated"
_PROVISIONER = "devstack.openclaw/simulated"
_VOLUMES = "/api/v1/persistentvolumes"

STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": _CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": _PROVISIONER,
    "volumeBindingMode": "Immediate",
    "allowVolumeExpansion": True,
}


class Volumes:
    def __init__(self, api: KubeApi) -> None:
        self._api = api
        self.claims = Mirror(api, "/api/v1/persistentvolumeclaims", WorkQueue(self._serve_claims).add)
        self.volumes = Mirror(api, _VOLUMES, WorkQueue(self._reclaim).add)

    async def _serve_claims(self, namespace: str) -> None:
        for claim in self.claims.within(namespace):
            if claim["spec"].get("storageClassName") != _CLASS or "deletionTimestamp" in claim["metadata"]:
                continue
            if claim["status"]["phase"] == "Bound":
                await self._grow(claim)
            elif "volumeName" not in claim["spec"] and not self.volumes.within(_volume_name(claim)):
                await self._api.apply(_volume_for(claim))

    async def _grow(self, claim: Object) -> None:
        size = {"capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]}}
        if claim["status"].get("capacity") != size["capacity"]:
            namespace, name = claim["metadata"]["namespace"], claim["metadata"]["name"]
            await self._api.patch(f"{_VOLUMES}/{claim['spec']['volumeName']}", {"spec": size})
            await self._api.patch(
                f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}/status", {"status": size}
            )

    async def _reclaim(self, name: str) -> None:
        for volume in self.volumes.within(name):
            spec = volume["spec"]
            disposable = spec.get("storageClassName") == _CLASS and spec["persistentVolumeReclaimPolicy"] == "Delete"
            if disposable and volume["status"]["phase"] == "Released" and "deletionTimestamp" not in volume["metadata"]:
                await self._api.delete(f"{_VOLUMES}/{name}")


def _volume_name(claim: Object) -> str:
    return f"pvc-{claim['metadata']['uid']}"


def _volume_for(claim: Object) -> Object:
    name = _volume_name(claim)
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        # Without the annotation, the controller-manager would try to delete the host path.
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": _PROVISIONER}},
        "spec": {
            "storageClassName": _CLASS,
            "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
            "accessModes": claim["spec"]["accessModes"],
            "volumeMode": claim["spec"]["volumeMode"],
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "hostPath": {"path": f"/simulated/{name}"},
        },
    }
