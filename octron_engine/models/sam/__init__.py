"""SAM 2: its weights, and from prompts to masks."""
