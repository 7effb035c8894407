"""The `phnet` command, and `phnet models`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

from phnet.cli.correct import correct
from phnet.cli.running import new_app, run
from phnet.cli.segment import segment
from phnet.model.catalogue import bundled_models, read_description

app = new_app()


@app.callback()
def about() -> None:
    """Named organs from a CT, in seconds. Research software; no medical device."""


app.command()(segment)
app.command()(correct)


@app.command()
def models(as_json: Annotated[bool, Option("--json", help="As a JSON list.")] = False) -> None:
    """List the bundled models and their organs."""
    descriptions = {name: read_description(path) for name, path in bundled_models().items()}
    if as_json:
        entries = [
            {"name": name, "labels": d.labels, "channels": d.channels, "card": asdict(d.card)}
            for name, d in descriptions.items()
        ]
        typer.echo(json.dumps(entries, indent=2))
        return
    for name, description in descriptions.items():
        typer.echo(f"{name}: {description.card.description} {description.card.terms}")
        for organ in description.organs:
            typer.echo(f"{organ.label:5}  {organ.name}")


def main() -> None:
    run(app)
