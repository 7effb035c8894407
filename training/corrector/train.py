"""Train the click corrector on the folders that `prepare.py` made of the three data sets."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import phnet
from phnet.cli.running import new_app, run
from phnet.files import check_target
from phnet.model.description import Card
from phnet.model.file import save_model
from phnet_train.checkpoint import Budget
from phnet_train.corrector.cases import load_case
from phnet_train.corrector.examples import Examples, weighted_targets
from phnet_train.corrector.run import PLAN, train_corrector
from phnet_train.corrector.shapes import made_up_case

SHARES = {"abdomen": 0.74, "headneck": 0.1, "hippocampus": 0.05}  # the rest are made-up shapes
MADE_UP_CASES = 40
LEFT_OUT = ("spleen",)  # so that the benchmark has an organ that the corrector has never met
CARD = Card(
    description="Corrects any organ's mask from clicks, in CT and MR.",
    credit=(
        "Abdomen: Landman et al. 2015 (Synapse), as prepared by Chen et al. 2021. "
        "Head and neck: Babier et al. 2021, OpenKBP (MIT licence). Hippocampus: Vanderbilt "
        "University Medical Center; Antonelli et al. 2022 (CC BY-SA 4.0)."
    ),
    terms="For research only, as are the abdominal scans that it was trained on.",
    failures=(
        "It hardly improves an edge that is only a voxel off. It has seen no lung, lesion or PET, "
        "and may overshoot an organ that is darker than all around it."
    ),
    command="python training/corrector/train.py CASES -o RUN",
)

app = new_app()


@app.command(help=__doc__)
def train(
    cases: Path,
    output: Annotated[Path, Option("--output", "-o", metavar="RUN")],
    steps: Annotated[int, Option(min=1)] = 8000,
    minutes: Annotated[float | None, Option(min=0.01, help="In place of --steps.")] = None,
    earlier: Annotated[Path | None, Option("--from", help="A corrector to go on from.")] = None,
    without: Annotated[list[str] | None, Option(metavar="CASE", help="Keep it back.")] = None,
    learning_rate: Annotated[float, Option(min=1e-6)] = PLAN.learning_rate,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    logging.getLogger("phnet_train").setLevel(logging.INFO)
    check_target(output / "model.safetensors")
    made_up = [made_up_case(seed * MADE_UP_CASES + n) for n in range(MADE_UP_CASES)]
    targets, scans = weighted_targets(made_up, 1 - sum(SHARES.values())), 0
    for name, share in SHARES.items():
        files = [f for f in sorted((cases / name).glob("*.npz")) if f.stem not in (without or ())]
        if not files:
            raise phnet.PHNetError(f"{cases / name} holds no cases. Run prepare.py first.")
        targets |= weighted_targets(list(map(load_case, files)), share, LEFT_OUT)
        scans += len(files)
    start = phnet.load_model(earlier) if earlier else None
    model, state = train_corrector(
        Examples(targets, seed),
        Budget(minutes, "minutes") if minutes else Budget(steps, "steps"),
        output / "checkpoint.safetensors",
        replace(PLAN, learning_rate=learning_rate, seed=seed),
        start,
    )
    before = f"{start.description.card.training}; then " if start else ""
    story = f"{before}{state.step} steps, from {scans} scans and made-up shapes, with no spleen"
    description = replace(model.description, card=replace(CARD, training=story))
    save_model(replace(model, description=description), output / "model.safetensors")


if __name__ == "__main__":
    run(app)
