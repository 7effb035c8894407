"""`phnet models`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

from phnet.model.catalogue import bundled_models, read_description


def models(as_json: Annotated[bool, Option("--json", help="As a JSON list.")] = False) -> None:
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
