description: The mean of a fine-tuned RoBERTa and a fine-tuned MiniLM, which make different mistakes.
text: {tuning: full, dropout: 0}
fusion: {kind: apart}
train: {epochs: 3}
vote:
  members:
    - {text.backbone: FacebookAI/roberta-base, text.precision: fp32, train.epochs: 2, train.backbone_learning_rate: 3e-5}
    - {}
