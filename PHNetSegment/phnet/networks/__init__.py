"""The network architectures, and the blocks that they are built from."""
