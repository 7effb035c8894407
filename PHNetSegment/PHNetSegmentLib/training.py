"""Saving corrected scans as training cases, and fine-tuning a model on them."""

from __future__ import annotations

import hmac
import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from phnet.errors import PHNetError
from phnet.files import check_target
from phnet.organs import organ_named
from phnet.worker.messages import Message
from PHNetSegmentLib import notes, preferences, scene, segmenting, segments, volumes
from PHNetSegmentLib.jobs import Job, Runner
from PHNetSegmentLib.nodes import Node


@dataclass(frozen=True)
class Tuned:
    """A new model, and each organ's Dice in percent before and after on the cases held back."""

    model: Path
    held_back: int
    organs: list[tuple[str, float | None, float]]


def start_saving(
    runner: Runner,
    node: Node,
    folder: Path,
    channels: Sequence[Node],
    kinds: Sequence[str],
    patient: str,
) -> Job:
    """`patient` is any code that is the same for one patient's scans. DICOM gives its own."""
    if not (volume_node := scene.source_volume(node)):
        raise PHNetError("These segments have no scan. Load it, and choose it as the scan.")
    done = {key: one for key, one in segments.by_id(node).items() if notes.is_done(one)}
    if not done:
        raise PHNetError("Tick Done for each organ that you have checked. Only those are saved.")
    check_target(folder, overwrite=True, folder=True)
    segments.check_made_on(node, volume_node)
    segments.check_in_place(node, volume_node)
    if cut := [one.GetName() for one in done.values() if one.HasTag(notes.CUT_TAG)]:
        raise PHNetError(
            f"The region leaves out some or all of {', '.join(cut)}, which a model would learn as "
            "the truth. Untick Done there, or segment the whole scan."
        )
    number, name = volumes.patient(volume_node)
    snapshot = segments.snapshot(node, volume_node, list(done))
    for segment in snapshot.segments:
        typed = segment.own or segment.name != segment.id
        if typed and _gives_away(segment.name, volume_node.GetName(), number, name, patient):
            raise PHNetError(f"The name {segment.name} would give the patient away. Rename it.")
    further, places = segmenting.as_channels(channels)
    organs = segments.as_organs(list(done.values()))
    fields = {
        **snapshot.fields,
        "organs": list(map(asdict, organs)),
        "replaced": notes.saved_organs(node),
        "to_shown": volumes.to_shown(volume_node).tolist(),
        "channel_places": places,
        "kinds": list(kinds),
        "folder": str(folder.absolute()),
        "group": _group(patient.strip() or number or name),
    }

    def finish(job: Job, reply: Message) -> str:
        case = reply.fields
        notes.note_saved(node, (organ.name for organ in organs))
        verb = "Updated" if case["updated"] else "Saved"
        return f"{verb} {case['name']}, which holds {', '.join(case['organs'])}."

    runner.hold(volume_node, afresh=True)
    return runner.submit(Job("save", finish), fields, [*snapshot.copied_layers(), *further])


class FineTuning:
    """Runs in a process of its own, which ends with its job. So clicks go on meanwhile."""

    def __init__(self) -> None:
        self.runner = Runner("phnet_train.worker")
        self.job: Job | None = None  # the last one
        self.result: Tuned | None = None

    def start(self, cases: Path, model: Path, minutes: float) -> Job:
        if self.runner.jobs:
            raise PHNetError("Fine-tuning is running already.")
        if not cases.is_dir():
            raise PHNetError(f"There is no folder {cases}. Save some training cases first.")
        family = segmenting.name_of(model).partition(" tuned ")[0]
        name = f"{family} tuned {time.strftime('%Y-%m-%d %H.%M.%S')}.safetensors"
        check_target(target := preferences.models_folder() / name)

        def finish(job: Job, reply: Message) -> str:
            rows = [(organ, old, new) for organ, old, new in reply.fields["organs"]]
            self.result = Tuned(target, reply.fields["held_back"], rows)
            return f"The new model is listed as {target.stem}."

        fields = {"cases": str(cases.absolute()), "model": str(model), "target": str(target)}
        self.result = None
        self.job = self.runner.submit(Job("fine-tune", finish), fields | {"minutes": minutes})
        return self.job

    def poll(self) -> bool:
        try:
            return self.runner.poll()
        finally:
            if not self.runner.jobs:
                self.runner.stop()


def _group(patient: str) -> str | None:
    """A salted hash. The salt is not in the folder, so no list of IDs can be tried against it."""
    text = " ".join(patient.casefold().split()).encode()
    return f"patient_{hmac.digest(preferences.salt(), text, 'sha256').hex()[:12]}" if text else None


def _gives_away(name: str, scan_name: str, *details: str) -> bool:
    """A scan's name, or an ID such as PANCREAS_0001, may well have an organ's in it."""

    def words(text: str) -> set[str]:
        found = re.findall(r"[^\W\d_]{3,}|\d{4,}", text.casefold())
        return {word for word in found if not organ_named(word, 1).snomed}

    own, scans = words(name), words(scan_name)
    after_the_scan = (len(scans) > 1 and scans <= own) or any(map(str.isdigit, own & scans))
    return after_the_scan or any(own & words(detail) for detail in details)
