"""Writes a box's objects to the cluster."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from uuid import UUID

import structlog

from adapters.kube.api import ApiRefused, KubeApi, path_of
from domain.box import Box, Goal, namespace_of
from domain.catalog import quantity
from domain.errors import Refused
from domain.manifests import BOX_ANNOTATION, CUSTOMER_LABEL, GATEWAY, Manifests, Object
from domain.readiness import Rollout

log = structlog.get_logger()
# The data is about to go, so a long goodbye has no use.
_DESTROY_GRACE_SECONDS = 2


def namespace_path(name: str) -> str:
    return f"/api/v1/namespaces/{name}"


def deployment_path(namespace: str) -> str:
    return f"/apis/apps/v1/namespaces/{namespace}/deployments/{GATEWAY}"


def _belongs_to(namespace: Object, box_ids: Collection[UUID]) -> bool:
    return namespace["metadata"].get("annotations", {}).get(BOX_ANNOTATION) in map(str, box_ids)


def _not_ours(name: str) -> Refused:
    return Refused(f"namespace {name} was not made for this box, so it is left as it is; remove it to go on")


class Boxes:
    def __init__(self, api: KubeApi) -> None:
        self._api = api

    async def apply(self, box: Box, manifests: Manifests, on_lost_volume: Callable[[], Awaitable[None]]) -> Rollout:
        name = namespace_of(box.customer_id)
        found = await self._api.get(namespace_path(name))
        if found and not _belongs_to(found, [box.id]):
            raise _not_ours(name)
        claim = await self._api.get(path_of(manifests.claim)) if found else None
        if box.has_run and claim is None:
            # Before an empty volume hides the loss.
            await on_lost_volume()
        await self._api.apply(manifests.namespace)
        # No pod may exist before its quota and its policy. All are awaited, so that none lands after a retry's.
        results = await asyncio.gather(
            *(self._api.apply(item) for item in (manifests.quota, manifests.policy, manifests.secret)),
            self._apply_claim(manifests.claim, claim),
            return_exceptions=True,
        )
        for result in results:
            if isinstance(result, BaseException):
                raise result
        metadata = (await self._api.apply(manifests.deployment))["metadata"]
        return Rollout(
            namespace=name,
            goal=box.goal,
            uid=metadata["uid"],
            generation=metadata["generation"],
            config_hash=manifests.config_hash,
        )

    async def _apply_claim(self, claim: Object, found: Object | None) -> None:
        """A claim's class is fixed and its size can only grow, and only where the class allows."""
        if found is None:
            await self._api.apply(claim)
        elif _size(claim) > _size(found):
            try:
                await self._api.patch(path_of(claim), {"spec": {"resources": claim["spec"]["resources"]}})
            except ApiRefused as error:
                log.warning("the volume keeps its size", error=str(error))

    async def halt(self, box: Box) -> None:
        """Stop the agent even though the rest of its objects cannot be applied."""
        name = namespace_of(box.customer_id)
        found = await self._api.get(namespace_path(name))
        if found and _belongs_to(found, [box.id]):
            await self._api.patch(deployment_path(name), {"spec": {"replicas": 0}})

    async def remove(self, customer_id: UUID, box_ids: Collection[UUID]) -> Rollout | None:
        """Start deleting the namespace. None if the boxes have none."""
        name = namespace_of(customer_id)
        found = await self._api.get(namespace_path(name))
        if found is None:
            return None
        metadata = found["metadata"]
        if not _belongs_to(found, box_ids):
            if CUSTOMER_LABEL in metadata.get("labels", {}):
                # An agent of this customer may run there, so the box cannot be called destroyed.
                raise _not_ours(name)
            return None
        if "deletionTimestamp" not in metadata:
            await self._api.delete(namespace_path(name), {"preconditions": {"uid": metadata["uid"]}})
        # Kubernetes waits 5 s before it empties a namespace, but it admits no new pod meanwhile.
        await self._api.delete(f"{namespace_path(name)}/pods", {"gracePeriodSeconds": _DESTROY_GRACE_SECONDS})
        return Rollout(namespace=name, goal=Goal.GONE, uid=metadata["uid"])


def _size(claim: Object) -> int:
    return int(quantity(claim["spec"]["resources"]["requests"]["storage"]))
