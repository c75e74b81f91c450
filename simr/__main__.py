"""`python -m simr`."""

from simr.cli import main

main()
