"""With METAL_STAND_IN naming its library, every test that visits each device also visits Metal."""

import pytest

import stand_in

# What only the `test-all` extra installs.
HEAVY = {
    "dask",
    "matplotlib",
    "mpi4py",
    "nvidia",
    "onnxscript",
    "scipy",
    "sklearn",
    "torch",
    "transformers",
}


def pytest_addoption(parser):
    parser.addoption(
        "--light", action="store_true", help="skip the tests whose large packages are missing"
    )


def skip_if_heavy(error, node, report):
    """Turns the failure to import a large package into a skip."""
    while error and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__
    if error and node.config.getoption("--light") and error.name in HEAVY:
        report.outcome = "skipped"
        report.longrepr = str(node.path), 0, f"it needs {error.name}: see `make test-all`"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    failure = report.failed and report.call.excinfo.value
    return skip_if_heavy(failure, collector, report)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    return skip_if_heavy(call.excinfo and call.excinfo.value, item, report)


@pytest.fixture(autouse=stand_in.IS_LOADED)
def no_violations():
    yield
    assert stand_in.status()["violations"] == []
