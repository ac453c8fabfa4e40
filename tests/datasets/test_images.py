import dataclasses
import functools
import gzip
import hashlib
import http.server
import subprocess
import sys
import threading
import types

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.datasets import images

PIXELS = np.arange(5 * 4 * 4, dtype=np.uint8).reshape(5, 4, 4) * 3
LABELS = np.array([3, 1, 4, 1, 9], np.uint8)


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + b"".join(size.to_bytes(4) for size in array.shape) + array.tobytes()


def write_files(folder, name=lambda name: name, pack=bytes):
    for each, array in zip(images.FILES, (PIXELS[:3], LABELS[:3], PIXELS[3:], LABELS[3:])):
        (folder / name(each)).parent.mkdir(exist_ok=True)
        (folder / name(each)).write_bytes(pack(idx(array)))


def assert_is_the_sample(data):
    assert data.train.targets.tolist() == [3, 1, 4] and data.test.targets.tolist() == [1, 9]
    assert (data.test.inputs.dtype, data.test.targets.dtype) == (te.float32, te.int64)
    np.testing.assert_allclose(data.test.inputs.numpy(), PIXELS[3:, None] / 255, rtol=1e-6)


def test_importing_the_package_loads_no_data_library():
    heavy = {"pandas", "sklearn", "pooch", "safetensors", "matplotlib", "tqdm", "huggingface_hub", "IPython"}
    code = f"import sys, tinygrad_edu.training; print(*{heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_digits_holds_out_the_same_fifth_whatever_the_seed():
    data = te.datasets.digits()
    assert data.train.inputs.shape == (1438, 64) and data.test.inputs.shape == (359, 64)
    assert (data.train.inputs.min(), data.train.inputs.max()) == (0, 1)
    assert not set(map(tuple, data.train.inputs.tolist())) & set(map(tuple, data.test.inputs.tolist()))
    te.manual_seed(1)
    assert te.equal(te.datasets.digits().test.inputs, data.test.inputs)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", [str, "{}.gz".format, lambda name: name.replace("-idx", ".idx"), "{0}/{0}".format])
def test_a_folder_is_read_gzipped_or_not_whatever_the_names_say(name, pack, tmp_path):
    write_files(tmp_path, name, pack)
    assert_is_the_sample(te.datasets.mnist(tmp_path))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        (0, idx(PIXELS[:3])[:-1], "truncated.*64 bytes, and it has 63"),
        (0, gzip.compress(idx(PIXELS[:3]), mtime=0)[:-9], "truncated"),
        (0, b"\0\0\x08\x03" + b"\xff" * 12, "truncated"),
        (0, b"<!DOCTYPE html>", "not an IDX file"),
        (0, b"", "not an IDX file"),
        (0, idx(LABELS), "not a stack of 8-bit pictures"),
        (1, idx(LABELS), "there are 3 pictures"),
        (1, idx(np.array([0, 12, 0], np.uint8)), "picture 1 the label 12"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named(file, content, message, tmp_path):
    write_files(tmp_path)
    (tmp_path / images.FILES[file]).write_bytes(content)
    with pytest.raises(ValueError, match=f"{images.FILES[file]}.*{message}"):
        te.datasets.fashion_mnist(tmp_path)


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tinygrad_edu.datasets.idx.MEGABYTES", 1)
    write_files(tmp_path)
    (tmp_path / images.FILES[0]).write_bytes(gzip.compress(bytes(2_000_000)))
    with pytest.raises(ValueError, match="limit of 1 MB"):
        te.datasets.mnist(tmp_path)


def test_a_wrong_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="neither train-images"):
        te.datasets.mnist(tmp_path)
    with pytest.raises(NotADirectoryError, match="absent is not a folder"):
        te.datasets.mnist(tmp_path / "absent")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for MNIST's host, with an empty cache."""
    site = types.SimpleNamespace(folder=tmp_path / "site", cache=tmp_path / "cache", requests=[])
    write_files(site.folder, "{}.gz".format, gzip.compress)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *details):
            site.requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=site.folder)) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        md5s = [hashlib.md5((site.folder / f"{name}.gz").read_bytes()).hexdigest() for name in images.FILES]
        url = f"http://127.0.0.1:{running.server_port}/"
        monkeypatch.setattr(images, "MNIST", dataclasses.replace(images.MNIST, url=url, md5s=md5s))
        monkeypatch.setattr("platformdirs.user_cache_path", lambda *args, **kwargs: site.cache)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield site
        running.shutdown()


def test_a_download_is_cached_and_mended_if_damaged(server):
    assert_is_the_sample(te.datasets.mnist())
    assert_is_the_sample(te.datasets.mnist())
    assert len(server.requests) == 4
    next(server.cache.rglob("t10k-labels*")).write_bytes(b"damaged")
    assert_is_the_sample(te.datasets.mnist())
    assert server.requests[4:] == ["/t10k-labels-idx1-ubyte.gz"]


def test_a_failed_download_says_what_to_do_and_is_not_kept(server):
    first = server.folder / "train-images-idx3-ubyte.gz"
    first.write_bytes(gzip.compress(idx(PIXELS[2:])))
    with pytest.raises(OSError, match="wrong checksum.*folder"):
        te.datasets.mnist()
    first.unlink()
    with pytest.raises(OSError, match="Could not download mnist.*folder"):
        te.datasets.mnist()
    assert not [path for path in server.cache.rglob("*") if path.is_file()]


@pytest.mark.skipif(not images.FASHION_MNIST.installed.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist_needs_no_download():
    data = te.datasets.fashion_mnist()
    assert data.train.inputs.shape == (60_000, 1, 28, 28)
    assert np.bincount(data.test.targets.numpy()).tolist() == [1000] * 10
    assert data.classes[data.train.targets[0]] == "Ankle boot"
