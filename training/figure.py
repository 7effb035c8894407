#!/usr/bin/env python3
"""`phnet-figure`, from a checkout. Run it with --help."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "PHNetSegment"))
    from phnet_train.cli.figure import main

    main()
