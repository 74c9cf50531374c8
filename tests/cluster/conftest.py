import pytest

from tests.cluster.namespaces import cluster_folder
from tests.worker.trials import open_bench

collect_ignore_glob = [] if cluster_folder() else ["test_*.py"]


@pytest.fixture
async def bench(tmp_path):
    async with open_bench(tmp_path) as bench:
        yield bench
