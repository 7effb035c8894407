"""The process that works for Slicer's panel: `python -m phnet.worker [PACKAGES_FOLDER]`."""
