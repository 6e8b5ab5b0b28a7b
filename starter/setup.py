"""The part of the client that fills in the setup form."""

from uuid import UUID

from adapters import telegram
from adapters.postgres import boxes, tokens
from adapters.settings import TelegramSettings
from domain.commands import Command, Kind
from domain.inputs import Update, bot_id
from domain.setup_form import Answers, BadAnswers, Form, form_for
from starter.client import Accepted, Fleet, rejected_tokens


async def form(fleet: Fleet, customer_id: UUID) -> Form:
    async with fleet.database.connection() as db:
        state = await boxes.load(db, customer_id)
    return form_for(state.stored, has_bot=state.box.spec.bot is not None)


async def validate(fleet: Fleet, customer_id: UUID, answers: Answers) -> Update:
    questions = await form(fleet, customer_id)
    update = questions.read(answers)
    if update.bot_token:
        for fault in (await rejected_tokens({0: update})).values():
            raise BadAnswers({"bot_token": fault})
        async with fleet.database.connection() as db:
            if await tokens.bot_owner(db, bot_id(update.bot_token)) not in (None, customer_id):
                raise BadAnswers({"bot_token": "another agent uses this bot; make a new one with BotFather"})
    return update


async def submit(fleet: Fleet, customer_id: UUID, answers: Answers, command_id: str | None = None) -> Accepted:
    """A customer who has paid is provisioned as soon as the job has run."""
    command = Command.of(Kind.UPDATE, command_id=command_id)
    # A repeat may meet another form than the first time did, since the customer has a bot by then.
    if earlier := await fleet.job_named(customer_id, command):
        return Accepted(earlier, repeat=True)
    return await fleet.submit(customer_id, command, await validate(fleet, customer_id, answers))


async def bot_name(fleet: Fleet, customer_id: UUID) -> str | None:
    async with fleet.database.connection() as db:
        (secrets,) = await tokens.read(db, fleet.keys, [(await boxes.load(db, customer_id)).box])
    return await telegram.username(str(TelegramSettings.load().telegram_url), secrets.bot) if secrets.bot else None
