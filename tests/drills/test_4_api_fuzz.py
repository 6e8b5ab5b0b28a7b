"""It pauses and commands whatever it finds, so it runs last."""

import asyncio
import json
import sys
from pathlib import Path

from tests.world import run


async def test_schemathesis_finds_no_server_error(world, admin, tmp_path):
    known = await asyncio.gather(world.active_customer(), world.newcomer())
    url, certificates = world.stack.url("admin"), world.stack.certificates
    (tmp_path / "openapi.json").write_text((await admin.get(f"{url}/openapi.json")).text)
    # Without real customers, most calls would get no further than a 404.
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [dictionaries.customers]
        values = {json.dumps([str(each.id) for each in known])}
        [parameters]
        "path.customer_id" = {{ dictionary = "customers", probability = 0.8 }}
        """
    )
    ran = await run(
        *("env", "--chdir", tmp_path, Path(sys.executable).with_name("schemathesis"), "run", "openapi.json"),
        *("--url", url, "--tls-verify", certificates / "ca.crt"),
        *("--request-cert", certificates / "local.crt", "--request-cert-key", certificates / "local.key"),
        *("--checks", "not_a_server_error,content_type_conformance,response_schema_conformance"),
        *("--phases", "examples,coverage,fuzzing", "--max-examples", 40, "--seed", 1, "--no-color"),
    )
    assert ran.code == 0, ran.out[-6000:] + ran.err
    assert len({job.job_type for job in await known[0].jobs()}) >= 3
