"""A trained splat as a scene."""
