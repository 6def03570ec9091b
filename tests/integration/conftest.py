import pytest
from lessons import write_bert


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return write_bert(tmp_path_factory.mktemp("bert"))
