description: Early fusion, as in VisualBERT. One pretrained transformer reads a meme's words and its picture's regions together.
# It learns those of these columns that the data has, and the first of them decides.
tasks:
  label: {optional: true}
  hate: {optional: true}
  anti_hate: {optional: true}
  positive: {optional: true}
  negative: {optional: true}
text: {backbone: google-bert/bert-base-uncased, layers: [], top: tokens, precision: fp32}
image: {backbone: microsoft/resnet-50, grid: 3}
fusion: {kind: early, layers: 4}
train: {epochs: 3, learning_rate: 3e-4, backbone_learning_rate: 3e-5}
