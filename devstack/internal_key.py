"""The header that guards the stand-ins' internal and control routes."""

from hmac import compare_digest

from aiohttp import web


def require_key(request: web.Request, key: str) -> None:
    if not compare_digest(request.headers.get("X-Internal-Key", "").encode(errors="replace"), key.encode()):
        raise web.HTTPForbidden(text="wrong or missing X-Internal-Key")
