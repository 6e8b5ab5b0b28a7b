"""The messages of the workflows that serve the whole fleet."""

from datetime import datetime
from enum import StrEnum

from domain.model import Model


class Sweep(Model):
    # The same for every attempt, so that a retry counts once.
    id: str
    now: datetime


class HealthReport(Model):
    sweep_id: str
    ready: int = 0
    not_ready: int = 0
    jobs: int = 0
    # Why nothing could be checked.
    error: str | None = None


class Comparison(Model):
    force: bool = False


class ComparisonReport(Model):
    subscriptions: int = 0
    differing: int = 0
    # Why nothing was repaired.
    error: str | None = None


class Channel(StrEnum):
    MAIL = "mail"
    OPS = "ops"
