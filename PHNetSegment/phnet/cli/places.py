"""Places in the patient, as people type or paste them."""

import math
import re

_SIGNS = {"R": 1, "A": 1, "S": 1, "L": -1, "P": -1, "I": -1}


def millimetres_in(text: str) -> list[float]:
    """Numbers along R, A and S in turn, also as the Data Probe has them: (L 24.0, A 6.0, I 8.0).

    Nothing if any of it is no finite number, or has the letter of another axis.
    """
    plain = re.sub(r"(?i)\b([RASLPI])\s+", r"\1", text.replace("\N{MINUS SIGN}", "-"))
    numbers = []
    for n, word in enumerate(re.findall(r"[^\s,;:()\[\]]+", plain.upper())):
        letter = word[0] if word[0] in ("RL", "AP", "SI")[n % 3] else ""
        try:
            numbers.append(_SIGNS.get(letter, 1) * float(word.removeprefix(letter)))
        except ValueError:
            return []
    return numbers if all(map(math.isfinite, numbers)) else []
