description: Hate speech, offensive or normal (HateXplain), with the words that carry the label.
data:
  - set: hatexplain
    labels:
      # Annotators often disagree, and their split votes teach more than the majority does.
      label: {column: shares}
text: {tuning: full, rationales: true, dropout: 0}
fusion: {kind: apart}
train: {epochs: 3, backbone_learning_rate: 1e-4}
