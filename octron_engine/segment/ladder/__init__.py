"""The ladder of methods: SAM 2 judges a model's masks, and takes over or teaches a better model where they fail."""
