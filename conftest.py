"""What tests and chapters share: when a test may skip."""

import os
import tempfile

import pytest

import tinygrad_edu as te

_config = tempfile.TemporaryDirectory()


def pytest_addoption(parser):
    parser.addoption("--backend", action="append", help="run the tests that take a device on this backend alone")


def pytest_configure():
    os.environ["TINYGRAD_EDU_CONFIG"] = _config.name  # Not the user's own profile.
    os.environ["JUPYTER_DATA_DIR"] = os.path.join(_config.name, "jupyter")  # Nor their list of trusted notebooks.
    te.backends.load_installed()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not te.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU and CuPy")


def _fail_if_skipped_in_ci(report):
    if os.environ.get("CI") and report.skipped and "gpu" not in getattr(report, "keywords", ()):
        report.outcome, report.longrepr = "failed", f"In CI only GPU tests may skip. This did: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))
