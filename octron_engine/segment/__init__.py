"""Training sets, the model families, their evaluation, and segmenting whole videos."""
