"""Commands for several cameras."""

import typer

commands = typer.Typer()
