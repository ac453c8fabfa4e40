import ctypes
from types import SimpleNamespace

import pytest

from tinygrad_edu_kernels.simulator import toolkit


@pytest.mark.parametrize("package", ["cupy_cuda12x", "cupy_cuda13x"])
def test_nvrtc_12_is_loaded_first_only_for_the_cupy_that_needs_it(tmp_path, monkeypatch, package):
    library, receipt = tmp_path / "cuda_nvrtc/lib/libnvrtc.so.12", tmp_path / f"{package}-14.0.dist-info/METADATA"
    for path in (library, receipt):
        path.parent.mkdir(parents=True)
        path.write_text(f"Name: {package}\n")
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    monkeypatch.setattr(toolkit, "find_spec", lambda name: SimpleNamespace(submodule_search_locations=[tmp_path]))
    monkeypatch.setattr(ctypes, "CDLL", (loaded := []).append)
    toolkit.load_nvrtc_for_cupy()
    assert loaded == [str(library)] * (package == "cupy_cuda12x")
