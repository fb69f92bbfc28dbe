# @package _global_
# Nothing here changes the features, so they are extracted once.
defaults:
  - custom
  - _self_
  - override /model: hybrid

search:
  space:
    model.classifier: choice(logistic, svm)
    model.classifiers.logistic.C: tag(log, interval(1e-3, 3))
    model.classifiers.svm.C: tag(log, interval(0.1, 30))
    model.blocks.network.keep: null, 250, 1000
    model.blocks.size.weight: tag(log, interval(0.5, 20))
