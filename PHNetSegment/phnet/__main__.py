"""`python -m phnet` is the `phnet` command."""

from phnet.cli.main import main

main()
