description: The demo's model, fitted to a few hundred synthetic posts. It shows the pipeline and is of no other use.
data:
  - path: sample/posts.jsonl
tasks:
  hate: {}
image: {}
audio: {}
video: {}
fusion: {dim: 64, modality_dropout: 0.05}
train: {start_from: starter, epochs: 30, patience: 10, batch_size: 16, learning_rate: 3e-3}
tune:
  trials: 4
  space:
    train.learning_rate: {low: 1e-3, high: 6e-3, log: true}
    fusion.dropout: {low: 0.0, high: 0.3}
