description: Late fusion, as with CLIP. The two towers of one contrastive model each judge a meme, and their logits are averaged.
# It learns those of these columns that the data has, and the first of them decides.
tasks:
  label: {optional: true}
  hate: {optional: true}
  anti_hate: {optional: true}
  positive: {optional: true}
  negative: {optional: true}
text: {backbone: google/siglip2-base-patch16-224, window_tokens: 62, precision: mixed}
image: {backbone: google/siglip2-base-patch16-224}
fusion: {kind: late, dropout: 0.5, modality_dropout: 0}
train: {epochs: 12, batch_size: 64, learning_rate: 3e-4}
