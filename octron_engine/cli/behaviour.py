"""Commands for interactions."""

import typer

commands = typer.Typer()
