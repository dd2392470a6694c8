import os
import subprocess
import sys
import zipfile

import pytest

from foreframe.models.backends import kernel_cache


@pytest.fixture
def archive(tmp_path):
    (first := tmp_path / "first").mkdir()
    for name in "abc":
        (first / name).write_bytes(100 * name.encode())
    kernel_cache.store(first, path := tmp_path / "kernels" / "x.zip", known=[])
    return path


def unpacked(archive, folder):
    folder.mkdir()
    return {name: (folder / name).read_bytes() for name in kernel_cache.unpack(archive, folder)}


def test_a_damaged_kernel_is_never_handed_on(archive, tmp_path):
    whole = archive.read_bytes()
    sound = unpacked(archive, tmp_path / "sound")
    assert sound == {name: 100 * name.encode() for name in "abc"}
    for place in range(0, len(whole), 3):
        archive.write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        found = unpacked(archive, folder := tmp_path / str(place))
        assert found.items() <= sound.items()
        assert sorted(os.listdir(folder)) == sorted(found)


def test_kernels_that_someone_else_could_have_written_are_not_run(archive, tmp_path, monkeypatch):
    archive.chmod(0o664)
    assert not unpacked(archive, tmp_path / "writable")
    archive.chmod(0o600)
    monkeypatch.setattr(os, "getuid", lambda: archive.stat().st_uid + 1)
    assert not unpacked(archive, tmp_path / "foreign")


def test_the_oldest_kernels_make_room(archive, tmp_path, monkeypatch):
    known = list(unpacked(archive, folder := tmp_path / "second"))
    (folder / "z").write_bytes(bytes(100))
    monkeypatch.setattr(kernel_cache, "_MOST_BYTES", 300)
    kernel_cache.store(folder, archive, known=known)

    assert list(unpacked(archive, tmp_path / "third")) == ["z", "a", "b"]


_JOB = """
import pathlib, sys
from foreframe.models import backends
backends.start(sys.argv[1], cache=pathlib.Path(sys.argv[2]))
from keras import ops
print(float(backends.active().compile(backends.fused(lambda x: ops.sum(ops.sin(x))), [])(ops.ones((2, 3)))))
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_a_second_job_compiles_nothing_and_gets_the_same_result(backend, tmp_path):
    def job():
        done = subprocess.run([sys.executable, "-c", _JOB, backend, tmp_path], capture_output=True, check=True)
        (stored,) = (tmp_path / "kernels").iterdir()
        with zipfile.ZipFile(stored) as entries:
            return done.stdout, done.stderr, stored.stat().st_mtime_ns, entries.namelist()

    first = job()

    assert job() == first
    assert first[-1]
