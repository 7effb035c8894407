"""Saving a corrected scan as a training case, without a detail of the patient."""

from __future__ import annotations

import hmac
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from phnet.errors import PHNetError
from phnet.files import check_target
from phnet.organs import CUT_TAG, organ_named
from phnet.worker.messages import Message
from PHNetSegmentLib import notes, placement, preferences, scene, segmenting, segments, volumes
from PHNetSegmentLib.jobs import Job, Runner
from PHNetSegmentLib.nodes import Node


def start(
    runner: Runner,
    node: Node,
    folder: Path,
    channels: Sequence[Node],
    kinds: Sequence[str],
    patient: str,
) -> Job:
    """`patient` is any code that is the same for one patient's scans. DICOM gives its own."""
    volume_node = scene.required_scan(node)
    done = {key: one for key, one in segments.by_id(node).items() if notes.is_done(one)}
    if not done:
        raise PHNetError("Tick Done for each organ that you have checked. Only those are saved.")
    check_target(folder, overwrite=True, folder=True)
    placement.check_made_on(node, volume_node)
    placement.check_in_place(node, volume_node)
    if cut := [one.GetName() for one in done.values() if one.HasTag(CUT_TAG)]:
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
