description: RoBERTa, fine-tuned on a table of English posts. It is more accurate than the starter's encoder, and far slower.
# RoBERTa's outliers do not survive int8.
text: {backbone: FacebookAI/roberta-base, tuning: full, dropout: 0, precision: fp32}
fusion: {kind: apart}
train: {epochs: 2, backbone_learning_rate: 3e-5}
