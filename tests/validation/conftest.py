import pytest


@pytest.fixture(scope="session")
def build(full_build):
    """These tests are about the validation."""
    return full_build
