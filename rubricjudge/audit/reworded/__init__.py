"""Two wordings of a rubric, held to the same labels."""
