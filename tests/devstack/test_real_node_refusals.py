import os

import pytest

from devstack.stack import Stack
from domain.errors import Refused


async def test_the_real_node_needs_root(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(Refused, match="needs root"):
        await Stack(tmp_path).up(node="real")
    assert Stack(tmp_path).node == "simulated"


async def test_missing_packages_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Refused, match=r"apt-get install buildah containerd .*xfsprogs"):
        await Stack(tmp_path).up(node="real")


async def test_a_directory_keeps_its_kind_of_node(home):
    with pytest.raises(Refused, match="has a simulated node"):
        await Stack(home.root).up(node="real")
