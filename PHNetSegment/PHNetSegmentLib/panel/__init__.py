"""The module's panel, one file a section. It shows the logic's state, and forwards clicks."""
