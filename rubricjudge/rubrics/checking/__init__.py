"""What is wrong with a rubric: from verdicts, from its words, and by trying to game it."""
