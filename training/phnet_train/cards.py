"""What a model's builder writes on its card."""

from __future__ import annotations

import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import phnet
from phnet.errors import PHNetError
from phnet.model.description import Card

_TEXTS = [field.name for field in fields(Card) if isinstance(field.default, str)]


def read_texts(path: Path) -> dict[str, Any]:
    try:
        texts = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise PHNetError(f"Cannot read the card {path}: {error}.") from error
    for name, text in texts.items():
        if name not in _TEXTS or not isinstance(text, str):
            raise PHNetError(f"{path} has {name!r}. A card has texts for {', '.join(_TEXTS)}.")
    return {name: text.strip() for name, text in texts.items()}


def with_texts(model: phnet.Model, texts: dict[str, Any]) -> phnet.Model:
    card = replace(model.description.card, **texts)
    return replace(model, description=replace(model.description, card=card))
