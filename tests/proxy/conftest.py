import pytest

from proxy.endpoint import Endpoint
from proxy.routing.connect import connect_replicas
from proxy.routing.pool import Pool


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
