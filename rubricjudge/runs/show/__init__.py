"""`show`: from a grade to the requests and replies behind it."""
