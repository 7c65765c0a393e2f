import pytest

from tests.support.redis_server import RedisServer


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def project(request):
    """Tests share a server, each in a project of its own."""
    return request.node.name[-60:]
