"""From a scan to its organs: prepare, run the network, clean up, restore."""
