"""A trained model in memory, and its way to and from a `.safetensors` file."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from phnet.files import writing
from phnet.model.catalogue import (
    DEFAULT_MODEL,
    METADATA_KEY,
    damaged,
    find_model,
    read_description,
)
from phnet.model.description import FORMAT_VERSION, Description, Stage
from phnet.networks.network import Network

_CHECKSUM_KEY = "sha256"


@dataclass(frozen=True, eq=False)
class Model:
    """A description, and a network for each of its stages, in fp32 with unfolded norms."""

    description: Description
    networks: nn.ModuleList

    @classmethod
    def untrained(cls, description: Description) -> Model:
        channels, classes = len(description.channels), len(description.organs) + 1
        networks = (stage.network.build(channels, classes) for stage in description.stages)
        return cls(description, nn.ModuleList(networks))

    @property
    def stage(self) -> Stage:
        return self.description.stages[0]

    @property
    def network(self) -> Network:
        return cast(Network, self.networks[0])


def storable(tensor: Tensor) -> Tensor:
    """A copy as safetensors wants it: on the CPU, in plain order, and sharing no memory."""
    return tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)


def save_model(model: Model, path: Path) -> None:
    """Write the weight matrices in fp16, and the norms and biases in fp32."""
    tensors = {
        name: storable(tensor.half() if tensor.ndim > 1 and tensor.is_floating_point() else tensor)
        for name, tensor in model.networks.state_dict().items()
    }
    metadata = {
        METADATA_KEY: json.dumps(asdict(model.description) | {"format_version": FORMAT_VERSION}),
        _CHECKSUM_KEY: _checksum(tensors),
    }
    with writing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, metadata))


def load_model(name_or_file: str | os.PathLike[str] = DEFAULT_MODEL) -> Model:
    """Load a bundled model by its name, or a file that `phnet-train` wrote."""
    path = find_model(name_or_file)
    description = read_description(path)
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            checksum = file.metadata().get(_CHECKSUM_KEY)
    except (OSError, SafetensorError) as error:
        raise damaged(path, error) from error
    if checksum != _checksum(tensors):
        raise damaged(path, "its weights do not match their checksum")
    # Built without storage, so that a description cannot ask for more than the file brings.
    with torch.device("meta"):
        model = Model.untrained(description)
    wanted = model.networks.state_dict()
    if {n: t.shape for n, t in wanted.items()} != {n: t.shape for n, t in tensors.items()}:
        raise damaged(path, "its weights do not fit the network that it describes")
    weights = {name: tensor.to(wanted[name].dtype, copy=True) for name, tensor in tensors.items()}
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise damaged(path, "some of its weights are not finite")
    model.networks.load_state_dict(weights, assign=True)
    model.networks.eval()
    return model


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
