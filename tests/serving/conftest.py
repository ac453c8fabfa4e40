import pytest

from tinygrad_edu.compiler import target
from tinygrad_edu.core import dispatch


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def where(request):
    return request.param


@pytest.fixture
def replay_on_numpy(monkeypatch):
    monkeypatch.setattr(target, "replaying_backend", lambda device: dispatch.load("numpy"))
