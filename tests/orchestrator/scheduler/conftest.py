import pytest

from tests.orchestrator.scheduler.fleets import Fleet


@pytest.fixture
def fleet(redis_url, home):
    return Fleet(redis_url, home / "archive")
