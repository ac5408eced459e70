description: Amharic posts. The starter's encoder, tuned on them, votes with a linear model over character n-grams.
text: {ethiopic: true}
fusion: {kind: apart}
vote:
  members:
    - train.start_from: starter
      train.epochs: 2
      text.tuning: full
      text.dropout: 0
      text.tuned_scripts: [Ethiopic]
    - classical: {}
