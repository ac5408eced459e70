description: Harmful memes (HarMeme), from the raw images, by their pixels and the writing that OCR finds in them.
data:
  - set: harmeme
image: {}
# The words carry over poorly from the training memes to the validation ones, so they get little say.
fusion: {dropout: 0.8, modality_dropout: 0.05, weights: {words: 0.1}}
train: {epochs: 12, patience: 12, batch_size: 64, learning_rate: 3e-4}
tune:
  space:
    train.learning_rate: {low: 1e-4, high: 2e-3, log: true}
    fusion.dropout: {low: 0.4, high: 0.9}
    fusion.weights.words: {low: 0.03, high: 1.0, log: true}
