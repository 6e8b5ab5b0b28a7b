import subprocess
from pathlib import Path

import pytest
import yaml

from devstack.programs import install_programs

PINS = ("docker-compose==5.5.1", "kubernetes-helm==4.2.0", "prometheus==2.34.0")
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
async def programs():
    return await install_programs(PINS)


@pytest.fixture(scope="session")
def tool(programs):
    def run(name, *arguments):
        """Returns stdout. A failure raises with all that the program said."""
        ran = subprocess.run([programs / name, *arguments], cwd=ROOT, capture_output=True, text=True)
        if ran.returncode:
            raise RuntimeError(ran.stdout + ran.stderr)
        return ran.stdout

    return run


@pytest.fixture(scope="session")
def helm(tool):
    def run(command, *settings, values="tests/deploy/values.yaml"):
        flags = [f"--set={setting}" for setting in settings]
        return tool("helm", *command.split(), "helm/openclaw-provisioner", f"--values={values}", *flags)

    return run


@pytest.fixture(scope="session")
def render(helm):
    def run(*settings, **options):
        """By kind and name."""
        items = yaml.safe_load_all(helm("template claw", *settings, **options))
        return {(item["kind"], item["metadata"]["name"]): item for item in items if item}

    return run
