"""Labelled scans: finding them, reading them, checking them, and keeping them prepared."""
