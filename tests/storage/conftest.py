from contextlib import closing

import pytest

from tests.storage.stores import Bucket, Server


@pytest.fixture
def aws():
    with closing(Bucket()) as server:
        yield server


@pytest.fixture
def web():
    with closing(Server()) as server:
        yield server
