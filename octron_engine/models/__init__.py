"""The networks: SAM 2, the segmenter families and their registry, and the embedders."""
