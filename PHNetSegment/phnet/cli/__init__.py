"""The `phnet` command."""
