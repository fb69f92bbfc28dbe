# @package _global_
# LBP and ResNet-50 joined, with six classifiers (Tables 5 and 6)
defaults:
  - override /model: hybrid_paper
  - override /split: kfold

dataset: {metric: accuracy}
sweep:
  model.classifier: [tree, lda, naive_bayes, svm, knn, subspace]
