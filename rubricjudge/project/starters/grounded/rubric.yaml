# For answers that must keep to the passages that were retrieved for them.
# A criterion is one statement that is true or false of a response. Edit these to suit your product.
- id: supported
  text: Uses only facts from the passages, or gives no facts at all.
  weight: 3
  tags: [grounding]
- id: answers  # The embedded judge can't tell a wrong refusal from a right one.
  text: >-
    Answers the question if the passages hold the answer; otherwise says that it doesn't have
    the information.
  weight: 2
- id: short
  text: Has at most 120 words.
  check: {max_words: 120}  # Code decides this one, with no model.
  required: false  # It counts towards the score, but not towards passing.
