import itertools
import logging
import os
from types import SimpleNamespace

import pytest
from hypothesis import settings

from proxy.endpoint import Endpoint
from proxy.routing.connect import connect_replicas
from proxy.routing.pool import Pool
from tests.support.fake_endpoint import FakeEndpoint
from tests.support.servers import AtroposServer, RolloutServer

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "OMP_NUM_THREADS": "1"}
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that neither process is left to finish one alone."""
    longest = ("test_in_sandbox.py", "test_demo.py", "test_tutorial.py", "test_backend_contract.py")
    items.sort(key=lambda item: item.path.name not in longest)


@pytest.fixture(autouse=True)
def _serve_is_seeded(monkeypatch):
    starts = itertools.count()
    monkeypatch.setattr("envs.run.train.serve.secrets", SimpleNamespace(randbits=lambda bits: next(starts)))


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    for package in ("envs", "proxy"):
        # A command that ran in this process has pointed these at the console.
        monkeypatch.setattr(logging.getLogger(package), "propagate", True)
        monkeypatch.setattr(logging.getLogger(package), "handlers", [])
        caplog.set_level(logging.INFO, package)


@pytest.fixture
def fake():
    """Makes fake endpoints, and stops them afterwards."""
    made = []

    def make(*arguments, **options):
        made.append(FakeEndpoint(*arguments, **options))
        return made[-1]

    yield make
    for endpoint in made:
        endpoint.close()


@pytest.fixture
def started():
    """Starts servers, and stops them afterwards."""
    servers = []

    def start(server):
        servers.append(server.start())
        return server

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def rollout(started):
    return started(RolloutServer())


@pytest.fixture
def atropos(started):
    return started(AtroposServer())


@pytest.fixture(params=[RolloutServer, AtroposServer], ids=["ours", "atropos"])
def either(request, started):
    return started(request.param())


@pytest.fixture
async def pool_of():
    """Makes a connected pool from endpoint entries, and closes it afterwards."""
    made = []

    async def make(*entries, wants_ids=True, patience=60):
        endpoints = [Endpoint.model_validate(entry) for entry in entries]
        made.append(Pool("model", await connect_replicas("model", endpoints, wants_ids=wants_ids), patience))
        return made[-1]

    yield make
    for pool in made:
        await pool.close()
