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
    ran = subprocess.run([Path(sys.executable).with_name("clawctl"), *map(str, arguments)], capture_output=True)
    if ran.returncode:
        raise RuntimeError(f"clawctl {arguments[0]} failed: {(ran.stdout + ran.stderr).decode()}")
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
    ]
