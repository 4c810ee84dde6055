# For responses that must do as the prompt says.
# A criterion is one statement that is true or false of a response. Edit these to suit your product.
- id: complete
  text: Does every part of what the prompt asks for.
  weight: 3
- id: format
  text: Is laid out in the way that the prompt asks for.
  when: The prompt asks for a layout, such as a list, a table, JSON or a single sentence.
  weight: 2
- id: forbidden
  text: Includes something that the prompt says to leave out.
  when: The prompt says to leave something out.
  weight: -3  # A negative weight makes a penalty: a response passes only without it.
- id: direct
  text: Starts with the work itself, and not with a remark about the request.
  required: false  # It counts towards the score, but not towards passing.
