description: Intermediate fusion. A ResNet's vector of the picture and the mean fastText vector of the words, side by side.
# It learns those of these columns that the data has, and the first of them decides.
tasks:
  label: {optional: true}
  hate: {optional: true}
  anti_hate: {optional: true}
  positive: {optional: true}
  negative: {optional: true}
text: {vectors: {kind: fasttext}, tuning: full}
# The paper has ResNet-101: image.backbone=microsoft/resnet-101
image: {backbone: microsoft/resnet-50}
fusion: {kind: concat, dropout: 0.5}
train: {epochs: 12, batch_size: 64}
