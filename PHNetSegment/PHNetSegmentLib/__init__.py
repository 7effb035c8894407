"""All that knows Slicer: the panel, the scene, the worker's client and the installer."""
