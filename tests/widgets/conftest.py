import pytest


@pytest.fixture(scope="module")
def browser():
    from browser import chromium

    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    from browser import Lab

    running = Lab(tmp_path_factory.mktemp("lab"))
    yield running
    running.close()
