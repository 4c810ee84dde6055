"""Ranking many runs on the tasks that they share."""
