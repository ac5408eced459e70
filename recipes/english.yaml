description: The most accurate model here for a table of English posts. It fine-tunes RoBERTa, and is about a tenth as fast as the starter.
text: {backbone: FacebookAI/roberta-base, tuning: full, dropout: 0, precision: mixed}
fusion: {kind: apart}
train: {epochs: 2, backbone_learning_rate: 3e-5}
