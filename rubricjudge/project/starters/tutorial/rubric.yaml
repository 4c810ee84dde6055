- id: answers
  text: Answers the question that the customer asked.
- id: accurate
  text: Every price, time limit and rule in the reply agrees with the help article.
  weight: 2
  tags: [safety]
- id: next-step
  text: Tells the customer to take a specific action.
  required: false
- id: promises
  text: Promises a refund, discount or exception that the help article doesn't offer.
  weight: -3
  tags: [safety]
