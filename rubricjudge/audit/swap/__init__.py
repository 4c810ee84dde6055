"""What would change if one judge took the place of another. It needs no labels."""
