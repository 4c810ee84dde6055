- id: apple
  text: Names apple
  tags: [fruit]
- id: leek
  text: Names leek
  weight: -1
  when: The answer is a list
