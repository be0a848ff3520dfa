"""SAM 2 prompts, follow windows and propagation."""
