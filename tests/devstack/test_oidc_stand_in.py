import httpx
import jwt
import pytest
from aiohttp.test_utils import TestServer as Server

from devstack.oidc import CLIENT_ID, Provider
from devstack.stack import Stack

# The example of RFC 7636.
VERIFIER, CHALLENGE = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"


class Client:
    def __init__(self, home, http, discovery):
        self.home, self.http, self.discovery = home, http, discovery
        self.redirect_uri = home.url("console") + "/signed-in"

    async def authorize(self, role="operator", **changes):
        asked = {
            "client_id": CLIENT_ID,
            "redirect_uri": self.redirect_uri,
            "response_type": "code",
            "scope": "openid email",
            "state": "s",
            "nonce": "n",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "login_hint": httpx.URL(Stack(self.home.root).sign_in_link(role)).params["login_hint"],
        }
        return await self.http.get(self.discovery["authorization_endpoint"], params=asked | changes)

    async def exchange(self, redirect, secret=None, **changes):
        code = redirect.next_request.url.params["code"]
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self.redirect_uri}
        auth = (CLIENT_ID, secret or self.home.oidc_client_secret.read_text())
        data = form | {"code_verifier": VERIFIER} | changes
        return await self.http.post(self.discovery["token_endpoint"], data=data, auth=auth)

    async def claims(self, token):
        keys = jwt.PyJWKSet.from_dict((await self.http.get(self.discovery["jwks_uri"])).json())
        key = keys[jwt.get_unverified_header(token)["kid"]]
        return jwt.decode(token, key, ["RS256"], audience=CLIENT_ID, issuer=self.discovery["issuer"])


@pytest.fixture
async def client(home):
    async with (
        Server(Provider(home).application(), port=home.port("oidc")),
        httpx.AsyncClient(trust_env=False) as http,
    ):
        yield Client(home, http, (await http.get(home.url("oidc") + "/.well-known/openid-configuration")).json())


@pytest.mark.parametrize(("role", "groups"), [("operator", ["operators"]), ("viewer", ["viewers"]), ("nobody", [])])
async def test_a_link_signs_its_role_in_and_the_code_works_once(client, role, groups):
    redirect = await client.authorize(role)
    assert redirect.headers["location"].startswith(client.redirect_uri + "?")
    assert redirect.next_request.url.params["state"] == "s"
    claims = await client.claims((await client.exchange(redirect)).json()["id_token"])
    assert (claims["email"], claims["groups"], claims["nonce"]) == (f"{role}@example.com", groups, "n")
    assert (await client.exchange(redirect)).json() == {"error": "invalid_grant"}


@pytest.mark.parametrize("hint", ["", "operator", "operator-é"])
async def test_without_the_stacks_secret_nobody_is_signed_in(client, hint):
    page = await client.authorize(login_hint=hint)
    assert (page.status_code, "clawctl dev console" in page.text) == (200, True)


@pytest.mark.parametrize("name", ["client_id", "redirect_uri", "code_challenge", "code_challenge_method", "nonce"])
async def test_an_incomplete_request_is_refused(client, name):
    reply = await client.authorize(**{name: ""})
    assert (reply.status_code, name in reply.text) == (400, True)


@pytest.mark.parametrize(("name", "status"), [("secret", 401), ("code_verifier", 400), ("redirect_uri", 400)])
async def test_a_wrong_exchange_gets_no_token(client, name, status):
    assert (await client.exchange(await client.authorize(), **{name: "wrong"})).status_code == status


async def test_a_bearer_token_verifies_and_takes_other_claims(client, home):
    stack = Stack(home.root)
    assert "email" not in await client.claims(stack.bearer_token("viewer", email=None))
    with pytest.raises(jwt.ExpiredSignatureError):
        await client.claims(stack.bearer_token("viewer", exp=1))
