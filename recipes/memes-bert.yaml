description: A baseline for memes that fine-tunes BERT on their words, and never sees the picture.
# It learns those of these columns that the data has, and the first of them decides.
tasks:
  label: {optional: true}
  hate: {optional: true}
  anti_hate: {optional: true}
  positive: {optional: true}
  negative: {optional: true}
text: {backbone: google-bert/bert-base-uncased, tuning: full, dropout: 0}
train: {epochs: 2, backbone_learning_rate: 3e-5}
