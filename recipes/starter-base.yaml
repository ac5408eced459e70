description: The first and longer of the starter's two stages. The recipe `starter` carries on from it.

tasks:
  hate: {kind: binary, weight: 2}
  offensive: {kind: binary, weight: 0.5}
  threat: {kind: binary, weight: 0.5}
  counter_speech: {kind: binary, weight: 0.5}
  target: {kind: multilabel, labels: [race, religion, origin, gender, sexuality, disability], weight: 0.4}

# No test split is read. A label that a set cannot vouch for is null, and so missing.
data:
  - set: dynahate
    splits: &unseen_test {train: train, validation: validation}
    labels:
      hate: {column: label}
      offensive: {column: label, map: {1: 1, 0: null}}
      threat: {column: label, map: {1: null, 0: 0}}
      counter_speech: {column: label, map: {1: 0, 0: null}}
      target: {column: label, map: {1: null, 0: []}}
  - set: hatexplain
    splits: *unseen_test
    labels:
      hate: {}
      offensive: {}
      threat: {column: label, map: {hatespeech: null, offensive: null, normal: 0}}
      counter_speech: {column: label, map: {hatespeech: 0, offensive: 0, normal: null}}
      target: {}
  - set: hatemoji
    splits: *unseen_test
    labels:
      hate: {column: label}
      offensive: {column: label, map: {1: 1, 0: null}}
      threat: {column: label, map: {1: null, 0: 0}}
      target: {}
  - set: written
    share: 0.65
  - set: amharic_hate
    splits: *unseen_test
    share: 0.8
    labels: &amharic
      hate: {column: label, map: {hate: 1, offensive: 0, normal: 0}}
      offensive: {column: label, map: {hate: 1, offensive: 1, normal: 0}}
      threat: {column: label, map: {hate: null, offensive: null, normal: 0}}
      target: {column: label, map: {hate: null, offensive: [], normal: []}}
  - set: amharic_trac
    splits: &train_only {train: train}
    share: 0.35
    labels: *amharic
  - set: olid
    splits: *unseen_test
    share: 0.4
    labels:
      hate: {column: label, map: {off: null, not: 0}}
      offensive: {column: label, map: {off: 1, not: 0}}
      threat: {column: label, map: {off: null, not: 0}}
      target: {column: label, map: {off: null, not: []}}
  - set: counter_context
    splits: *unseen_test
    share: 0.35
    labels:
      hate: {column: label, map: {hate: null, neutral: 0, counter: 0}}
      counter_speech: {column: label, map: {hate: 0, neutral: 0, counter: 1}}
  # Its authors report racial bias in what it calls offensive, so only its hate votes are used.
  - set: davidson
    splits: *train_only
    share: 0.1
    labels:
      hate: {}
  # Ordinary posts and chat, taken to hold no hate.
  - set: tweeteval_irony
    splits: {train: train, validation: train}
    labels: &ordinary
      hate: {value: 0}
      threat: {value: 0}
      counter_speech: {value: 0}
      target: {value: []}
  - set: tweeteval_sentiment
    splits: {validation: validation}
    labels: *ordinary

text:
  revision: e8f8c211226b894fcb81acc59f3b34ba3efd5f42
  # Half of the backbone's layers, which is what the speed target leaves room for.
  layers: [0, 1, 2, 3, 4, 5]
  tuning: full
  dropout: 0
  tuned_scripts: [Ethiopic]
  rationales: true
  languages: [am, ar, de, en, es, fr, hi, it, nl, pl, pt, ru, zh]
fusion: {kind: apart, dropout: 0}
train:
  epochs: 5
  batch_size: 64
  backbone_learning_rate: 2e-4
  test_share: 0
  augment: {typos: 0.2, transcript: 0.15, padding: 0.06}
policy: {flag_false_alarms: 0.05, review_false_alarms: 0.12}
