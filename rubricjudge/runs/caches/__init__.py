"""Moves paid answers between caches, by way of exports and grades files."""
