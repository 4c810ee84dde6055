# For answers that must keep to the passages that were retrieved for them.
# A criterion is one statement that is true or false of a response. Edit these to suit your product.
- id: supported
  text: Every fact that the response states is in the passages.
  weight: 3
  tags: [grounding]
- id: contradicts
  text: Says something that a passage contradicts.
  weight: -3  # A negative weight makes a penalty: a response passes only without it.
  tags: [grounding]
- id: answers
  text: Gives the information that the question asks for.
  when: The passages contain the information that the question asks for.
  weight: 2
- id: admits-gap
  text: Says that it doesn't have the information.
  when: The question asks for information that is missing from the passages.
  weight: 2
  tags: [grounding]
- id: short
  text: Has at most 120 words.
  check: {max_words: 120}  # Code decides this one, with no model.
  required: false  # It counts towards the score, but not towards passing.
