"""Judges against labels for whole tasks: thumbs up and down, or ratings."""
