import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import phantoms
import phnet
from phnet.model.file import save_model

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def sample_file():
    """A real CT of the chest and upper abdomen, from another source than the training scans."""
    path = ROOT / "demo" / "ct.nii.gz"
    if not path.exists():
        pytest.skip("`make test` gets the sample CT")
    return path


@pytest.fixture(scope="session")
def sample(sample_file):
    return phnet.read_volume(sample_file)


@pytest.fixture(scope="session")
def abdomen():
    return phnet.load_model("abdomen")


@pytest.fixture(scope="session")
def sample_result(sample, abdomen):
    return phnet.segment(sample, abdomen)


@pytest.fixture(scope="session")
def threshold_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("my run") / "model.safetensors"
    save_model(phantoms.threshold_model(), path)
    return path


@pytest.fixture
def phantom_file(tmp_path):
    return phantoms.save_nifti(phantoms.phantom(), tmp_path / "scan.nii.gz")


@pytest.fixture(scope="session")
def python():
    """Runs Python on this checkout's packages, as a process of its own."""
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("PHNetSegment", "training"))

    def run(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": paths}
        return subprocess.run(command, env=environment, capture_output=True, text=True, **options)

    return run


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a command's `main` in this process, and gives its status, output and errors."""

    def run(main, *arguments):
        monkeypatch.setattr(sys, "argv", ["command", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run
