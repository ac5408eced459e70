description: Hate speech, offensive or normal (HateXplain), with the words that carry the label.
data:
  - set: hatexplain
text: {tuning: full, rationales: true}
fusion: {kind: apart}
train: {epochs: 3, backbone_learning_rate: 1e-4}
