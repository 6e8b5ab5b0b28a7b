from uuid import uuid4

import pytest
from pydantic import SecretStr
from temporalio.testing import ActivityEnvironment

from activities.notices import Notices
from activities.reporting import Reporter
from adapters.mail import Deferred, Mailer, Templates
from adapters.postgres import incidents, outbox
from adapters.postgres.database import Database
from adapters.postgres.migrate import migrate
from adapters.settings import NoticeSettings, secret
from adapters.telemetry import Metrics
from domain.errors import Outage, Refused
from domain.fleet_work import Channel
from domain.notices import Notice, Topic

LIVE = Notice(topic="live", tier="pro")


def test_an_operators_template_replaces_ours_and_its_text_stays_text(tmp_path):
    (tmp_path / "live.txt").write_text("Bem-vindo\n\n<b>{{ tier }}</b>\n")
    subject, text, html = Templates(NoticeSettings(mail_templates=tmp_path)).render(LIVE)
    assert (subject, text) == ("Bem-vindo", "<b>pro</b>\n")
    assert "<p>&lt;b&gt;pro&lt;/b&gt;</p>" in html


def test_a_broken_template_is_found_at_start(tmp_path):
    (tmp_path / "suspended.txt").write_text("{{ nmae }}")
    with pytest.raises(Refused, match=r"suspended.*nmae"):
        Templates(NoticeSettings(mail_templates=tmp_path)).check()


async def test_plain_smtp_insists_on_starttls(stack):
    url = SecretStr(secret("CLAW_SMTP_URL").get_secret_value().replace("+insecure", ""))
    with pytest.raises(Outage, match="STARTTLS"):
        await Mailer(url, "a@example.com").send(uuid4(), "b@example.com", "subject", "text")


async def test_ops_are_told_by_email_where_there_is_no_webhook(world):
    address, mailer = f"{uuid4().hex}@example.com", Mailer(secret("CLAW_SMTP_URL"), "a@example.com")
    async with world.scratch_database() as url, Database.open(SecretStr(url)) as database:
        migrate(SecretStr(url))
        async with database.connection() as db:
            await outbox.tell_ops(db, "Incident 1 opened: quota\ndetail")
        notices = Notices(database, None, None, mailer, None, address, None)
        assert [await ActivityEnvironment().run(notices.send_notices, Channel.OPS) for _ in range(2)] == [1, 0]
    assert [message.subject for message in await world.stack.mail(to=address)] == ["Incident 1 opened: quota"]


async def test_a_full_or_unknown_mailbox_holds_up_only_its_own_mail(world):
    class Server:
        def __init__(self):
            self.taken, self.faults = [], {"full@example.com": Deferred("452"), "gone@example.com": Refused("550")}

        async def send(self, notice_id, to, subject, text, html):
            if to in self.faults:
                raise self.faults.pop(to)
            self.taken.append((to.partition("@")[0], subject))

    server = Server()
    async with world.scratch_database() as url, Database.open(SecretStr(url)) as database:
        migrate(SecretStr(url))
        async with database.connection() as db:
            add = "INSERT INTO customers (email) VALUES ($1) RETURNING id"
            full, gone, well = [await db.fetchval(add, f"{name}@example.com") for name in ("full", "gone", "well")]
            for customer_id, topic in ((full, "live"), (gone, "live"), (full, "suspended"), (well, "live")):
                await outbox.tell_customer(db, customer_id, LIVE.but(topic=Topic(topic)))
            notices = Notices(database, Templates(NoticeSettings()), None, server, None, None, Reporter(Metrics()))
            with pytest.raises(Deferred):
                await ActivityEnvironment().run(notices.send_notices, Channel.MAIL)
            await ActivityEnvironment().run(notices.send_notices, Channel.MAIL)
            assert [
                each.customer_ids for each in await incidents.latest(db, resolved_too=False, limit=9, before=None)
            ] == [(gone,)]
    live, suspended = "Your agent is live", "Your agent is suspended"
    assert server.taken == [("well", live), ("full", live), ("full", suspended)]
