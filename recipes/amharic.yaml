description: >
  Amharic posts, by logistic regression over word and character n-grams, with one spelling for letters that sound alike.
  On validation this beat the starter's encoder, tuned, and a vote of the two.
text: {ethiopic: true}
classical: {}
