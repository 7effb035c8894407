"""A data set that has passed its check. All the runs of one command share it."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phnet.model.description import Description
from phnet.organs import Organ
from phnet_train.data.cache import Cache
from phnet_train.data.case import Case
from phnet_train.data.check import Facts, check
from phnet_train.data.dataset import Dataset
from phnet_train.data.survey import with_clean_up
from phnet_train.tables import aligned

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checked:
    dataset: Dataset
    facts: dict[Case, Facts]  # of each training case

    @classmethod
    def of(cls, dataset: Dataset, cache: Cache, earlier: Description | None = None) -> Checked:
        """With the organs that are kept of an `earlier` model, which is to be fine-tuned."""
        dataset = dataset.keeping(earlier.organs) if earlier else dataset
        return cls(dataset, check(dataset, cache))

    @cached_property
    def organs(self) -> tuple[Organ, ...]:
        """With the clean-up rules that their masks suggest."""
        facts = list(self.facts.values())
        return tuple(with_clean_up(organ, facts) for organ in self.dataset.organs)

    def learnt(self, cases: Iterable[Case], model: Description) -> set[str]:
        """The groups of those cases whose scans a model has learnt from."""
        return {case.group for case in cases if self.facts[case].fingerprint in model.seen}

    def unseen(self, cases: list[Case], model: Description) -> list[Case]:
        """The cases that can judge a model: it has learnt from no scan of their groups."""
        known = self.learnt(cases, model)
        for case in (case for case in cases if case.group in known):
            logger.warning("%s does not validate: a scan of its patient is trained on.", case.name)
        return [case for case in cases if case.group not in known]

    def summary(self) -> str:
        """In how many cases each organ is present, absent and not contoured, and what overlaps."""
        dataset, facts = self.dataset, self.facts.values()
        rows = [["organ", "label", "present", "absent", "not contoured", "pieces", "median mL"]]
        for organ in dataset.organs:
            contours = [c for case in facts for c in case.contours if c.organ == organ.name]
            volumes = [contour.volume_ml for contour in contours if contour.volume_ml]
            counts = len(volumes), len(contours) - len(volumes), len(facts) - len(contours)
            pieces = sum(len(contour.pieces_ml) for contour in contours)
            median = f"{np.median(volumes):.1f}" if volumes else "-"
            rows.append([organ.name, *map(str, (organ.label, *counts, pieces)), median])
        overlaps = Counter(pair for case in facts for pair in case.overlaps).most_common()
        lines = [
            f"{small} overlaps {large} in {count} cases, and gets those voxels as the smaller."
            for (small, large), count in overlaps
        ]
        patients, held_out = len({case.group for case in self.facts}), len(dataset.held_out.cases)
        sizes = f"{len(facts)} cases of {patients} patients, and {held_out} held out."
        channels = ", ".join(dataset.channels)
        return "\n".join([f"{sizes} Channels: {channels}.", aligned(rows), *lines])
