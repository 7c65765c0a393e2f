import pytest

from antumbra.config import StorageConfig
from antumbra.errors import Backpressure, InvalidInput
from antumbra_services.sink.store.database import Database

ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE range % 7 = 3"


async def test_a_request_that_comes_during_a_stop_is_told_to_come_again(tmp_path):
    database = Database(tmp_path, StorageConfig())
    database.close()
    for ask in (database.read, database.write):
        with pytest.raises(Backpressure, match="stopping"):
            await ask(lambda session: session.value("SELECT 1"))


async def test_a_users_query_is_stopped_at_its_time_limit(tmp_path):
    def run(session):
        with session.at_users_risk(0.05):
            session.select(ENDLESS).fetchall()

    database = Database(tmp_path, StorageConfig())
    with pytest.raises(InvalidInput, match="ran past"):
        await database.read(run)
    database.close()
