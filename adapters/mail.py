"""Email, from templates, over SMTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from pathlib import Path
from urllib.parse import unquote, urlsplit
from uuid import UUID

import aiosmtplib
import jinja2
from pydantic import SecretStr

from adapters.links import Link
from adapters.settings import NoticeSettings
from domain.errors import Outage, Refused, one_line
from domain.notices import Notice, Topic

# A scheme's default port, and whether it uses TLS from the start and after STARTTLS.
_SCHEMES = {"smtp": (587, False, True), "smtps": (465, True, False), "smtp+insecure": (25, False, False)}


class Deferred(Outage):
    """The server cannot take mail for this one address now."""


class Templates:
    """A notice is one file: its subject, an empty line, and its text. `layout.html` makes the HTML part of those."""

    def __init__(self, settings: NoticeSettings) -> None:
        folders = [*filter(None, [settings.mail_templates]), Path(__file__).with_name("templates")]
        self._jinja = jinja2.Environment(
            loader=jinja2.FileSystemLoader(folders),
            autoescape=jinja2.select_autoescape(["html"]),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
        )
        self._jinja.globals["dashboard_url"] = settings.dashboard_url

    def check(self) -> None:
        """A broken template should stop a deploy, not a customer's mail."""
        for topic in Topic:
            self.render(Notice.model_validate({"topic": topic, "tier": "pro", "deadline": 0}))

    def render(self, notice: Notice, link: Link | None = None) -> tuple[str, str, str]:
        """The subject, the text and the HTML."""
        facts = dict(notice) | {"link": link}
        try:
            subject, _, text = self._jinja.get_template(f"{notice.topic}.txt").render(facts).strip().partition("\n")
            layout = self._jinja.select_template([f"{notice.topic}.html", "layout.html"])
            html = layout.render(facts, subject=subject, paragraphs=text.strip().split("\n\n"))
        except jinja2.TemplateError as error:
            raise Refused(f"the mail template for {notice.topic} is broken: {one_line(str(error))}") from error
        return subject.strip(), text.strip() + "\n", html


class Mailer:
    def __init__(self, url: SecretStr, sender: str | None) -> None:
        self._url = urlsplit(url.get_secret_value())
        if self._url.scheme not in _SCHEMES or not self._url.hostname:
            raise Refused(f"CLAW_SMTP_URL must start with one of {', '.join(f'{name}://' for name in _SCHEMES)}")
        if not sender or "@" not in parseaddr(sender)[1]:
            raise Refused("set CLAW_MAIL_FROM to the sender's address")
        self._sender = sender

    async def send(self, notice_id: UUID, to: str, subject: str, text: str, html: str | None = None) -> None:
        message = self._compose(notice_id, to, subject, text, html)
        async with self.session() as server:
            await server.send_message(message, recipients=[to])

    @asynccontextmanager
    async def session(self) -> AsyncIterator[aiosmtplib.SMTP]:
        """Errors leave out the server's words, which quote the address."""
        port, use_tls, start_tls = _SCHEMES[self._url.scheme]
        try:
            async with aiosmtplib.SMTP(
                hostname=self._url.hostname,
                port=self._url.port or port,
                username=self._url.username and unquote(self._url.username),
                password=self._url.password and unquote(self._url.password),
                use_tls=use_tls,
                start_tls=start_tls,
                timeout=20,
            ) as server:
                yield server
        except aiosmtplib.SMTPRecipientsRefused as error:
            code = error.recipients[0].code
            raise (Refused if code >= 500 else Deferred)(f"the mail server answered {code} for a recipient") from None
        except aiosmtplib.SMTPNotSupported:
            raise Refused("the mail server cannot take an address that is not ASCII") from None
        except aiosmtplib.SMTPResponseException as error:
            fault = Deferred if isinstance(error, aiosmtplib.SMTPDataError) else Outage
            raise fault(f"the mail server answered {error.code} ({type(error).__name__})") from None
        except (aiosmtplib.SMTPException, OSError) as error:
            raise Outage(f"the mail server is unreachable: {one_line(str(error))}") from error

    def _compose(self, notice_id: UUID, to: str, subject: str, text: str, html: str | None) -> EmailMessage:
        if not to.isprintable() or any(c in to for c in " ,<>"):
            raise Refused("a customer's email address is malformed")
        message = EmailMessage()
        message["From"], message["To"], message["Subject"], message["Date"] = self._sender, to, subject, formatdate()
        # The same on a retry, so that a mailbox can drop the copy if we die between sending and noting it.
        message["Message-ID"] = f"<{notice_id}@{parseaddr(self._sender)[1].rpartition('@')[2]}>"
        message.set_content(text)
        if html:
            message.add_alternative(html, subtype="html")
        return message
