"""Criteria written by a model: one rubric from rated examples, or one for each task."""
