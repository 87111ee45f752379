"""Arguments, progress and exit codes."""

from phenoweave.cli.commands import main

__all__ = ["main"]
