from contextlib import closing

import pytest

from tests.support.kafka_cluster import Kafka


@pytest.fixture(scope="session")
def kafka():
    with closing(Kafka()) as cluster:
        yield cluster
