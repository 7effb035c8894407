"""The network's rival: correcting by geodesic distance, after Criminisi, Sharp and Blake 2008."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from phnet.correction.view import Request, voxels_at
from phnet.volume import Volume


def propose(
    request: Request, reach_mm: float = 35, edges: float = 60, unlikeness: float = 10
) -> Volume:
    """What is within reach of the new clicks, and nearer to them than to any that disagree.

    A path costs its length, more where it crosses edges or tissue unlike that at the clicks, and it
    cannot pass through what is already as the clicks say.
    """
    grid = request.grid((24, 48, 48), max(request.finest_mm, reach_mm / 24))
    image, mask = (tensor.numpy() for tensor in request.seen(grid))
    image = ndimage.gaussian_filter(image, (0.3, 0.7, 0.7))
    settled = (mask if request.add else 1 - mask) > 0.9
    nodes = np.arange(image.size).reshape(image.shape)
    seeds = nodes[tuple(voxels_at(request.new, grid).T)]
    values = image.ravel()
    slowness = 1 + unlikeness * np.abs(values - values[seeds].mean()) + 5 * settled.ravel()
    starts, ends, costs = [], [], []
    for step in ((1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (0, 1, -1)):
        a, b = (
            nodes[tuple(slice(max(-n * way, 0), -1 if n * way > 0 else None) for n in step)].ravel()
            for way in (1, -1)
        )
        length = np.linalg.norm(grid.spacing_mm * step) * (slowness[a] + slowness[b]) / 2
        starts.append(a)
        ends.append(b)
        costs.append(length + edges * np.abs(values[a] - values[b]))
    links = np.concatenate(costs), (np.concatenate(starts), np.concatenate(ends))
    graph = sparse.csr_matrix(links, shape=(image.size, image.size))

    def distance(sources: np.typing.NDArray[np.intp]) -> np.typing.NDArray[np.float64]:
        found = csgraph.dijkstra(graph, False, sources, limit=2 * reach_mm, min_only=True)
        return np.minimum(found, 2 * reach_mm).reshape(image.shape)

    limit = np.full(image.shape, float(reach_mm))
    if against := [click for click in request.earlier if click.add != request.add]:
        limit = np.minimum(limit, distance(nodes[tuple(voxels_at(against, grid).T)]))
    lead = np.pad(limit - distance(seeds), 1, constant_values=-reach_mm)
    return Volume(lead, grid.derived(lead.shape, np.eye(3), -1).ijk_to_ras)
