"""`clawctl`, as whole processes."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks.bench import Bench, Figure, bot_token

_ROWS = 5000


def seconds(*arguments: object) -> float:
    began = time.monotonic()
    subprocess.run([Path(sys.executable).with_name("clawctl"), *map(str, arguments)], check=True, capture_output=True)
    return time.monotonic() - began


def _median(*arguments: object) -> float:
    return median(seconds(*arguments) for _ in range(5))


async def run(bench: Bench) -> list[Figure]:
    file = bench.stack.directory / "customers.csv"
    rows = (f"{uuid4().hex}@example.com,123456789,{bot_token()}\n" for _ in range(_ROWS))
    file.write_text("email,telegram_user_ids,bot_token\n" + "".join(rows))
    (customer_id,) = await bench.customers(1)
    return [
        Figure(f"clawctl customer import, {_ROWS} rows", seconds("customer", "import", file)),
        Figure("clawctl --help", _median("--help"), limit=0.5),
        Figure("clawctl status", _median("status", customer_id), limit=1),
        Figure("clawctl provision", seconds("provision", customer_id, "--tier", "starter")),
        Figure("clawctl list", _median("list")),
        Figure("clawctl list --json", _median("list", "--json")),
    ]
