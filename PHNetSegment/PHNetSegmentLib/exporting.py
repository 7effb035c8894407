"""Writing a node's segments as they are now."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from phnet.files import check_target, protect_inputs
from phnet.io import ONE_FILE_AN_ORGAN
from PHNetSegmentLib import placement, segments, volumes
from PHNetSegmentLib.jobs import Job, Runner
from PHNetSegmentLib.nodes import Node


def start(
    runner: Runner, node: Node, volume_node: Node, path: Path, format: str, overwrite: bool
) -> Job:
    path, table = path.absolute(), table_beside(path.absolute(), format)
    check_target(path, overwrite, folder=format == ONE_FILE_AN_ORGAN)
    check_target(table, overwrite)
    files = volumes.dicom_files(volume_node) if format.endswith(".dcm") else []
    storage = volume_node.GetStorageNode()
    inputs = filter(None, [*files, storage.GetFileName() if storage else None])
    protect_inputs(map(Path, inputs), [path, table])
    organs = segments.as_organs(list(segments.by_id(node).values()))
    placement.check_made_on(node, volume_node)
    snapshot = segments.snapshot(node, volume_node)
    fields = {
        **snapshot.fields,
        "organs": list(map(asdict, organs)),
        "methods": {  # a model's segment may have been corrected since
            organ.name: "MANUAL" if segment.own else "SEMIAUTOMATIC"
            for organ, segment in zip(organs, snapshot.segments, strict=True)
        },
        "path": str(path),
        "table": str(table),
        "format": format,
        "dicom_files": files,
        "scan_name": volume_node.GetName(),
    }
    runner.hold(volume_node, afresh=True)
    job = Job("export", lambda job, reply: f"Wrote {path.name} and {table.name}.")
    return runner.submit(job, fields, snapshot.copied_layers())


def table_beside(path: Path, format: str) -> Path:
    return path.with_name(f"{path.name.removesuffix(f'.{format}')}.volumes.csv")
