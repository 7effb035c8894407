"""The engine's time for a click on each organ of a CT: `python clicks_speed.py SCAN`.

Each organ gets a click on its missing upper third, and one when it is missing altogether.
"""

import sys
import time
from statistics import median

import numpy as np

import phnet
from costs import verdict
from phnet.correction.edit import edit_for
from phnet.volume import Volume, box_around
from phnet_train.corrector import user

TARGET_SECONDS = 0.25

if __name__ == "__main__":
    scan = phnet.read_volume(sys.argv[1])
    result = phnet.segment(scan, phnet.load_model())
    times = []
    print("| Seconds | A third missing | All missing |\n| --- | --- | --- |")
    for organ in result.found():
        whole = Volume(result.mask(organ.name), scan.ijk_to_ras)
        whole = whole.cropped(box_around(whole.voxels) or ())
        for kept in (2 * len(whole.voxels) // 3, 0):
            mask = Volume(whole.voxels.copy(), whole.ijk_to_ras)
            mask.voxels[kept:] = False
            missing = Volume(whole.voxels > mask.voxels, whole.ijk_to_ras)
            missing = missing.cropped(np.s_[:, ::2, ::2])
            click = user.middle(missing, user.depths(missing), True)
            rounds = []
            for _ in range(3):
                started = time.perf_counter()
                edit_for(scan, mask, [click])
                rounds.append(time.perf_counter() - started)
            times.append(median(rounds))
        print(f"| {organ.name} | {times[-2]:.2f} | {times[-1]:.2f} |")
    print(f"\nThe median is {median(times):.2f} s, and the longest {max(times):.2f} s.")
    sys.exit(verdict({f"a median of {TARGET_SECONDS} s at most": median(times) <= TARGET_SECONDS}))
