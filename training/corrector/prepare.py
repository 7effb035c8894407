"""Keep a data set's training cases, with some segmenters' mistakes on them, for `train.py`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import phnet
from phnet.cli.running import new_app, run
from phnet_train.corrector.cases import labelled_scans, make_case, save_case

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
    found = list(labelled_scans(dataset))[:cases]
    if not found:
        raise phnet.PHNetError(f"{dataset} holds no labelled scans.")
    for seed, (name, scan, masks) in enumerate(found):
        save_case(make_case(name, scan, masks, models, seed), output)


if __name__ == "__main__":
    run(app)
