description: >
  hatesift's default model. It judges words: a post's text, and what is written or said in its images, audio and video.
  It has learned nothing from pixels or tone, so it cannot see hate that only a picture or a voice carries.
  `hate` is an attack on people for a protected trait, and `target/...` names that trait. Outside English and Amharic,
  and for `threat` and `counter_speech`, it has learned mostly from model-written, model-labelled text.
  It leaves out severity, insult and profanity, for which its data has too few labels.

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
    share: 0.45
  - set: amharic_hate
    splits: *unseen_test
    share: 0.7
    labels: &amharic
      hate: {column: label, map: {hate: 1, offensive: 0, normal: 0}}
      offensive: {column: label, map: {hate: 1, offensive: 1, normal: 0}}
      threat: {column: label, map: {hate: null, offensive: null, normal: 0}}
      target: {column: label, map: {hate: null, offensive: [], normal: []}}
  - set: amharic_trac
    splits: &train_only {train: train}
    share: 0.3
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
    share: 0.25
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
  # All twelve layers at less than half their width, which is what the speed target leaves room for.
  narrow: {heads: 6, units: 640}
  tuning: full
  dropout: 0
  tuned_scripts: [Ethiopic]
  rationales: true
  languages: [am, ar, de, en, es, fr, hi, it, nl, pl, pt, ru, zh]
fusion: {kind: apart, dropout: 0}
train:
  epochs: 3
  batch_size: 64
  backbone_learning_rate: 1.5e-4
  test_share: 0
  augment: {typos: 0.2, transcript: 0.15, padding: 0.05, translate: 0.2}
policy: {flag_false_alarms: 0.05, review_false_alarms: 0.12}
