import pytest


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.installed_rocm("it runs inside the Debian root"))
    item.add_marker(pytest.mark.simulator("its statistics show that kernels ran"))
