"""`python -m oddsmith`."""

from oddsmith._cli.app import program

program()
