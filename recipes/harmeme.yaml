description: Harmful memes (HarMeme), from the raw images, by their pixels and the writing that OCR finds in them.
data:
  - set: harmeme
image: {}
fusion: {dropout: 0.3}
train: {epochs: 12, learning_rate: 3e-4}
