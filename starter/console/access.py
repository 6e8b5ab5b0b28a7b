"""Who may use the console: people signed in by OpenID Connect, and for reading, the provider's bearer tokens."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import httpx2
import jwt
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from joserfc.errors import JoseError

from adapters.settings import ConsoleSettings, secret
from domain.errors import Outage, one_line

SESSION_SECONDS = 8 * 3600
# A change of roles at the provider takes effect at the next sign-in, so acting needs a recent one.
_SECONDS_TO_ASK, _SECONDS_TO_ACT = 15 * 60, 45 * 60
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "ES256", "ES384", "EdDSA"]


@dataclass(frozen=True)
class User:
    name: str
    operator: bool
    until: float


@contextmanager
def _asking_the_provider() -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, jwt.PyJWKClientConnectionError) as error:
        raise Outage(f"the sign-in provider is unreachable: {type(error).__name__}") from error
    except (AuthlibBaseError, JoseError, jwt.PyJWTError) as error:
        refusal = f"the sign-in was refused: {one_line(str(error), 120)}"
        raise HTTPException(401, refusal, {"WWW-Authenticate": "Bearer"}) from None


class Access:
    def __init__(self, settings: ConsoleSettings) -> None:
        self._settings = settings
        self._keys: jwt.PyJWKClient | None = None
        self._provider = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=secret("CLAW_OIDC_CLIENT_SECRET").get_secret_value(),
            server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.oidc_scopes, "code_challenge_method": "S256"},
        )
        self.router = APIRouter()
        self.router.get("/sign-in")(self.sign_in)
        self.router.get("/signed-in")(self.signed_in)
        self.router.post("/sign-out")(self.sign_out)

    async def sign_in(self, request: Request, login_hint: str | None = None) -> Response:
        hint = {"login_hint": login_hint} if login_hint else {}
        with _asking_the_provider():
            return await self._provider.authorize_redirect(request, f"{self._settings.console_url}/signed-in", **hint)  # type: ignore[no-any-return]

    async def signed_in(self, request: Request) -> Response:
        with _asking_the_provider():
            token = await self._provider.authorize_access_token(request)
        then = request.session.get("then", "/")
        request.session.clear()
        request.session["user"] = asdict(self._user(token.get("userinfo") or {}, time.time() + SESSION_SECONDS))
        return RedirectResponse(self._settings.console_url + then, 303)

    async def sign_out(self, request: Request) -> Response:
        request.session.clear()
        return RedirectResponse("/signed-out", 303)

    def _user(self, claims: Mapping[str, Any], until: float) -> User:
        claimed = claims.get(self._settings.oidc_roles_claim) or []
        groups = set(map(str, claimed)) if isinstance(claimed, list) else {str(claimed)}
        name = one_line(str(claims.get("email") or claims.get("sub")), 120)
        operator = bool(groups & self._settings.oidc_operators)
        if not (operator or groups & self._settings.oidc_viewers):
            raise HTTPException(403, f"{name} is neither a viewer nor an operator")
        return User(name, operator, until)

    async def bearer(self, token: str) -> User:
        with _asking_the_provider():
            metadata = await self._provider.load_server_metadata()
            self._keys = self._keys or jwt.PyJWKClient(metadata["jwks_uri"], timeout=5)
            key = await asyncio.to_thread(self._keys.get_signing_key_from_jwt, token)
            audience = self._settings.oidc_audience or self._settings.oidc_client_id
            claims = jwt.decode(
                token, key, _ALGORITHMS, audience=audience, issuer=metadata["issuer"], options={"require": ["exp"]}
            )
        return self._user(claims, claims["exp"])


def _signed_in(request: Request) -> User | None:
    user = User(**request.session["user"]) if "user" in request.session else None
    return user if user and user.until > time.time() else None


def _sign_in_first(request: Request) -> HTTPException:
    if request.method != "GET":
        return HTTPException(401, "your sign-in has run out")
    request.session["then"] = request.url.path[:200]
    return HTTPException(303, "sign in first", {"Location": "/sign-in"})


async def _viewer(request: Request) -> User:
    if user := _signed_in(request):
        return user
    raise _sign_in_first(request)


async def _reader(request: Request) -> User:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    access: Access = request.app.state.access
    if user := await access.bearer(token) if scheme.lower() == "bearer" else _signed_in(request):
        return user
    raise HTTPException(401, "give a bearer token, or sign in", {"WWW-Authenticate": "Bearer"})


Viewer = Annotated[User, Depends(_viewer)]
Reader = Annotated[User, Depends(_reader)]


async def _operator(user: Viewer, request: Request) -> User:
    if not user.operator:
        raise HTTPException(403, f"{user.name} is a viewer, and this needs an operator")
    if time.time() - (user.until - SESSION_SECONDS) > (_SECONDS_TO_ASK if request.method == "GET" else _SECONDS_TO_ACT):
        raise _sign_in_first(request)
    return user


Operator = Annotated[User, Depends(_operator)]
