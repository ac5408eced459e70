description: MHSDF's encoders, each trained to judge alone. The majority of the modalities that a post has decides.
text: {vectors: {kind: word2vec}, tuning: full, top: cnn_lstm, dropout: 0.3}
image: {backbone: microsoft/resnet-50}
audio: {features: [mfcc, chroma, energy, zero_crossings], top: gru}
video: {backbone: microsoft/resnet-50, top: bilstm}
fusion: {kind: majority, dropout: 0.3, modality_dropout: 0}
train: {epochs: 8, patience: 3, batch_size: 64, learning_rate: 2e-3, stream_losses: 1}
