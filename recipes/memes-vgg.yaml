description: A baseline for memes that has VGG-16's vector of the picture, and reads no words.
# It learns those of these columns that the data has, and the first of them decides.
tasks:
  label: {optional: true}
  hate: {optional: true}
  anti_hate: {optional: true}
  positive: {optional: true}
  negative: {optional: true}
text: null
image: {backbone: timm/vgg16.tv_in1k}
fusion: {kind: concat, dropout: 0.5}
train: {epochs: 12, batch_size: 64, learning_rate: 3e-4}
