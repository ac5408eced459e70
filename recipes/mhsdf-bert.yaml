description: MHSDF with its other choices of part, which are BERT under the n-gram filters, mel bands, and a TCN on frames.
text: {backbone: google-bert/bert-base-uncased, top: cnn_lstm, dropout: 0.1}
image: {backbone: microsoft/resnet-50}
audio: {features: [mel, chroma, energy, zero_crossings], top: gru}
video: {backbone: microsoft/resnet-50, top: tcn}
fusion: {kind: gated, dropout: 0.3}
train: {epochs: 4, patience: 2, batch_size: 64, learning_rate: 2e-3}
