"""Use cases that bring other tools' files into a project, and write results for them."""
