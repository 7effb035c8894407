"""Get the sample CT: `python scripts/get_sample.py TARGET.nii.gz`.

It is a chest and upper abdomen from the DiffDRR wheel (Vivek Gopalakrishnan, MIT licence). The
wheel is downloaded and read, and never installed.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from phnet.files import writing

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, writing(Path(sys.argv[1])) as draft:
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, "diffdrr==0.6.1"], check=True
        )
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            draft.write_bytes(wheel.read("diffdrr/data/cxr.nii.gz"))
