description: TF-IDF of English lemmas, without stop words and punctuation, into a linear SVM. For other languages, set classical={}.
classical:
  characters: null
  stop_words: english
  lemmas: en
  punctuation: false
  estimator: svm
train: {class_weights: 0.5}
