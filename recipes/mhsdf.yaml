description: >
  The multi-modal hate speech detection framework (MHSDF): Word2Vec, n-gram filters and an LSTM on words, ResNet and OCR
  on pictures, a GRU on sound and a BiLSTM on frames, fused by cross-modal attention with gates.
text: {vectors: {kind: word2vec}, tuning: full, top: cnn_lstm, dropout: 0.3}
image: {backbone: microsoft/resnet-50}
audio: {features: [mfcc, chroma, energy, zero_crossings], top: gru}
video: {backbone: microsoft/resnet-50, top: bilstm}
fusion: {kind: gated, dropout: 0.3}
train: {epochs: 8, patience: 3, batch_size: 64, learning_rate: 2e-3}
