description: >
  A live-stream detector: a BiLSTM on chat and transcripts, a three-layer CNN on MFCCs and spectral contrast, ResNet-50 on
  frames, and a 12-head transformer across them. Each modality has a loss of its own, beside the joint one.
text: {vectors: {kind: word2vec}, tuning: full, top: bilstm, units: 128, dropout: 0.3}
image: {backbone: microsoft/resnet-50}
audio: {features: [mfcc, contrast], top: cnn}
video: {backbone: microsoft/resnet-50}
fusion: {kind: attention, dim: 192, heads: 12, dropout: 0.3}
# The paper's settings, which take many steps. On a small table, raise the learning rate.
train:
  optimizer: adam
  learning_rate: 1e-4
  weight_decay: 1e-5
  schedule: constant
  warmup: 0
  batch_size: 64
  epochs: 30
  choose_by: loss
  stream_losses: 0.5
