"""Keep a data set's training cases, with some segmenters' mistakes on them, for `train.py`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import phnet
from phnet.cli.running import new_app, run
from phnet_train.corrector.cases import make_case, save_case
from phnet_train.data.case import naming
from phnet_train.data.dataset import open_dataset

app = new_app()


@app.command(help=__doc__)
def prepare(
    dataset: Path,
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER")],
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="Each segments its own spoilt copy of every scan."),
    ] = None,
    cases: Annotated[int | None, Option(min=1, help="Only the first so many.")] = None,
) -> None:
    models = [phnet.load_model(name) for name in model or []]
    data = open_dataset(dataset)
    for seed, case in enumerate(data.cases("Tr")[:cases]):
        with naming(case):
            save_case(make_case(case.name.replace("/", "_"), data.read(case), models, seed), output)


if __name__ == "__main__":
    run(app)
