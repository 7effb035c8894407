"""What hospitals' machines and clusters do to a run."""

import os

import pytest

from phnet import startup

WATCHED = """
import sys
sys.addaudithook(lambda event, arguments: event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen") and print("EVENT", event, arguments))
from phnet.cli.main import main
main()
"""  # noqa: E501

TERMINATED = """
import signal
from phnet.io import nifti
nifti.write = lambda export, path: (path.write_text("half"), signal.raise_signal(signal.SIGTERM))
from phnet.cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("quota", "own", "expected"),
    [("250000 100000", None, "3"), ("max 100000", None, None), ("100000 100000", "8", "8")],
)
def test_threads_follow_a_containers_quota(tmp_path, monkeypatch, quota, own, expected):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(startup, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": own} if own else {})
    startup.tune_process()
    assert os.environ.get("OMP_NUM_THREADS") == expected


def test_segmenting_uses_no_network_and_starts_no_process(python, phantom_file, tmp_path):
    done = python("-c", WATCHED, "segment", phantom_file, "-o", tmp_path / "out.nii")
    assert done.returncode == 0
    assert "EVENT" not in done.stdout


def test_a_job_that_is_ended_while_it_writes_leaves_nothing(python, phantom_file, tmp_path):
    done = python("-c", TERMINATED, "segment", phantom_file, "-o", tmp_path / "out.nii")
    assert done.returncode == 143
    assert list(tmp_path.iterdir()) == [phantom_file]
