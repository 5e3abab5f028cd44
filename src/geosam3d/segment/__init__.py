"""From prompts to evidence to a selection."""
