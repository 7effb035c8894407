"""Training the network that turns clicks into a changed mask."""
