"""What killed processes and damaged caches leave behind."""

import os
import runpy
import subprocess
import sys

import pytest

from labelfield.runtime.files import atomic

KILLED = """
import os, pathlib, sys
from labelfield.runtime.files import atomic
with atomic(pathlib.Path(sys.argv[1])) as first, atomic(pathlib.Path(sys.argv[2])) as second:
    first.write_text("half"), second.write_text("other")
    os._exit(0)
"""


def write(path, text):
    with atomic(path) as partial:
        partial.write_text(text)


def test_what_a_killed_writer_left_is_cleared_by_the_next(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "a.lf", tmp_path / "b.lf"], check=True)
    write(tmp_path / "a.lf", "whole")
    [other] = tmp_path.glob(".*")
    assert other.read_text() == "other"  # For all that we know, it is still being written.
    os.utime(other, (0, 0))
    write(tmp_path / "a.lf", "whole")
    assert [path.name for path in tmp_path.iterdir()] == ["a.lf"]


def test_two_writers_of_one_file_leave_it_whole(tmp_path):
    with atomic(tmp_path / "a.lf") as partial:
        partial.write_text("first")
        write(tmp_path / "a.lf", "second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["second"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_kernel_is_compiled_and_kept_again(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (source := tmp_path / "halving.py").write_text(
        "from labelfield.runtime.compiled import kernel\nhalf = kernel(lambda x: x / 2)"
    )

    def is_found():
        half = runpy.run_path(str(source), run_name=__name__)["half"]
        assert half(3) == 1.5
        return bool(half.stats.cache_hits)

    assert [is_found(), is_found()] == [False, True]
    [entry] = tmp_path.rglob(f"*.{suffix}")
    entry.write_bytes(entry.read_bytes()[:40])
    assert [is_found(), is_found()] == [False, True]
