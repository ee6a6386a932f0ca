"""With METAL_STAND_IN naming its library, every test that visits each device also visits Metal."""

import pytest

import stand_in


@pytest.fixture(autouse=stand_in.IS_LOADED)
def no_violations():
    yield
    assert stand_in.status()["violations"] == []
