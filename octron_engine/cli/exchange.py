"""Commands that bring files in."""

import typer

commands = typer.Typer()
