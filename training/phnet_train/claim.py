"""A folder of several runs holds one experiment, so that no table mixes runs of different kinds."""

from __future__ import annotations

import json
from dataclasses import asdict

from phnet.errors import PHNetError
from phnet.model.description import Card
from phnet.schema import parse
from phnet_train.request import Request
from phnet_train.tables import write_text


def claim(request: Request, name: str) -> None:
    """Record what is asked in the request's folder, or check that it is what was asked before."""
    terms = {
        "experiment": name,
        "fold": request.fold,
        "length": request.budget and asdict(request.budget),
        "plan": [request.architecture, request.preset, request.changes or {}],
        "first model": request.start and asdict(request.start.description.card),
    }
    path, cases = request.folder / "experiment.json", request.dataset.cases("Tr")
    if not path.exists():
        if request.folder.is_dir() and any(request.folder.glob("[!.]*")):
            raise PHNetError(f"{request.folder} is not empty. Choose another folder.")
        terms["data"] = request.dataset.digest(cases)
        write_text(path, json.dumps(terms, indent=2, default=str))
        return
    try:
        before = json.loads(path.read_bytes())
        if card := before["first model"]:  # a card gains fields from release to release
            before["first model"] = json.loads(json.dumps(asdict(parse(Card, card, "card"))))
        now = json.loads(json.dumps(terms, default=str))
        differing = [key for key, value in now.items() if before[key] != value]
        if not request.dataset.had_digest(cases, before["data"]):
            differing.append("data")
    except (ValueError, KeyError, TypeError) as error:
        raise PHNetError(f"{path} is damaged: {error}.") from error
    if differing:
        raise PHNetError(
            f"{request.folder} was begun with another {' and '.join(differing)}. "
            "Repeat its command, or choose another folder."
        )
