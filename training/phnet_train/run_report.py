"""A run's report, as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple
from html import escape
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from phnet.model.file import Model
from phnet_train.checkpoint import RunState
from phnet_train.evaluation import Score, by_model
from phnet_train.figures import draw_outlines
from phnet_train.report import summarise
from phnet_train.tables import plus_minus, write_text
from phnet_train.validation import Judge

_WORST = 3
_NAMED_CURVES = 12  # more organs than this get no legend
_HEAD = """<!doctype html><meta charset="utf-8"><title>Training report</title><style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em; }
table { border-collapse: collapse; } img { max-width: 100%; } pre { overflow-x: auto; }
td, th { padding: .2em .8em; border-bottom: 1px solid #ddd; text-align: right; }
td:first-child, th:first-child { text-align: left; padding-left: 0; } figure { margin: 1em 0; }
</style>"""


def write_run_report(
    model: Model, state: RunState, scores: list[Score], judge: Judge, data_summary: str
) -> None:
    card = model.description.card
    about = f"{card.description} {card.training}, in {state.seconds / 60:.1f} minutes.".strip()
    parts = [_tag("h1", "Training report"), _tag("p", about)]
    if scores:
        parts += [_tag("h2", f"Accuracy on {card.measured_on}"), _accuracy(scores)]
        parts.append(
            _tag(
                "p",
                "Means with 95% intervals. A piece is a lesion, or a part of an "
                "organ; it is found if the model marks any of it. A false alarm touches no piece.",
            )
        )
    else:
        parts.append(_tag("p", "No case was held back, so this model's accuracy is not known."))
    parts += [_tag("h2", "Curves"), _picture(_curves(state), "png", "Loss and Dice by step")]
    if scores:
        parts += [_tag("h2", "The worst cases"), *_worst_cases(model, scores, judge)]
    parts += [
        _tag("h2", "Data"),
        _tag("pre", data_summary),
        _tag("p", f"{card.credit} {card.terms}"),
    ]
    plan = "\n".join(f"{name}: {json.dumps(v)}" for name, v in asdict(state.plan).items())
    parts += [_tag("h2", "Plan"), _tag("pre", plan)]
    write_text(judge.request.report_file, "\n".join([_HEAD, *parts]))


def _accuracy(scores: list[Score]) -> str:
    *organs, mean = summarise(scores)
    rows = []
    for row in (*organs, mean):
        counts = [astuple(s.detection) for s in scores if s.organ == row.name or row is mean]
        pieces, found, alarms = np.sum(counts, axis=0)
        figures = (plus_minus(*astuple(row.estimates[name])) for name in ("dice", "hd95_mm"))
        name = "all" if row is mean else row.name
        figures = (figure.replace("+-", "±") for figure in figures)
        rows.append([name, row.cases, *figures, f"{found} of {pieces}", alarms])
    header = ["Organ", "Cases", "Dice", "HD95 (mm)", "Pieces found", "False alarms"]
    return f"<table>{_row('th', header)}{''.join(_row('td', row) for row in rows)}</table>"


def _curves(state: RunState) -> bytes:
    figure = Figure((9.6, 3.2))
    figure.subplots_adjust(0.06, 0.16, 0.8, 0.9, wspace=0.2)
    left, right = figure.subplots(1, 2)
    left.plot([point.step for point in state.losses], [point.loss for point in state.losses])
    left.set(title="Training loss", xlabel="step", ylim=(0, None))
    by_organ: dict[str, list[tuple[int, float]]] = {}
    for one in state.validations:
        for organ in one.accuracy:
            by_organ.setdefault(organ.organ, []).append((one.step, organ.dice))
    lines = [right.plot(*zip(*points, strict=True), "o-", ms=3)[0] for points in by_organ.values()]
    counts = " then ".join(dict.fromkeys(str(one.cases) for one in state.validations))
    right.set(title=f"Validation Dice ({counts} cases)", xlabel="step", xlim=(0, None))
    right.set_visible(bool(lines))
    if 0 < len(lines) <= _NAMED_CURVES:
        legend = right.legend(
            lines, by_organ, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    figure.savefig(data := io.BytesIO(), format="png")
    return data.getvalue()


def _worst_cases(model: Model, scores: list[Score], judge: Judge) -> Iterator[str]:
    """Each is drawn with its worst organ, and segmented again so that validation keeps no mask."""
    own = {case: [s for s in scores if s.case == case.name] for case in judge.cases}
    means = {case: fmean(s.agreement.dice for s in some) for case, some in own.items() if some}
    result_for = by_model([model], judge.dataset, judge.request.device)
    for case in sorted(means, key=means.__getitem__)[:_WORST]:
        worst, given = min(own[case], key=lambda s: s.agreement.dice), judge.dataset.read(case)
        results = {"model": result_for(case, given)}
        picture = draw_outlines(given.scan, given.mask.only([worst.organ]), results)
        picture.save(data := io.BytesIO(), "JPEG", quality=90, subsampling=0)
        text = f"{case.name}: mean Dice {means[case]:.1f}; {worst.organ} {worst.agreement.dice:.1f}"
        image = _picture(data.getvalue(), "jpeg", text)
        yield f"<figure>{_tag('figcaption', text)}{image}</figure>"


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(_tag(tag, cell) for cell in cells)}</tr>"


def _picture(data: bytes, kind: str, text: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img alt="{escape(text)}" src="{source}">'
