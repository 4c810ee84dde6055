# For responses that must do as the prompt says.
# A criterion is one statement that is true or false of a response. Edit these to suit your product.
- id: complete
  text: Does every part of what the prompt asks for.
  weight: 3
- id: format
  text: Keeps to the prompt's instructions on layout, length and what to leave out.
  weight: 2
- id: chatter
  text: Adds chatter or remarks that the prompt didn't ask for.
  weight: -1  # A negative weight makes a penalty, which describes a fault.
  required: false  # It counts towards the score, but not towards passing.
