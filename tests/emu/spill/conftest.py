import pytest

from tests.emu.spill import configurations


@pytest.fixture(scope="session", params=configurations.parameters())
def configuration(request):
    """Its scope makes pytest run one configuration's tests together, so they share a child process."""
    return request.param
