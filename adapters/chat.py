"""A Slack-compatible incoming webhook."""

import html

import httpx
from pydantic import SecretStr

from domain.errors import Outage


async def post(url: SecretStr, text: str) -> None:
    """The URL is the credential, so no error repeats it."""
    try:
        async with httpx.AsyncClient(timeout=10) as client:
            # Escaped, a cause that quotes `<!channel>` pages nobody.
            response = await client.post(url.get_secret_value(), json={"text": html.escape(text, quote=False)})
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise Outage(f"the ops webhook is unreachable: {type(error).__name__}") from None
    if not response.is_success:
        raise Outage(f"the ops webhook answered {response.status_code}")
