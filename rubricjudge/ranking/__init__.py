"""Leaderboards from files, grades and labels. The statistics are in `scoring/ranking/`."""
