"""Everything that computes. Importing this package is cheap: torch and friends load when a step needs them."""

__version__ = "0.1.0"
