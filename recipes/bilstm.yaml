description: A bidirectional LSTM over word vectors, trained on the data or read from text.vectors.file.
text: {vectors: {kind: word2vec}, tuning: full, top: bilstm, dropout: 0.3}
fusion: {kind: apart}
train: {epochs: 8, patience: 2, batch_size: 64, learning_rate: 2e-3}
