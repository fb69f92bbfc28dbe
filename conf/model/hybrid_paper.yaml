# Yildirim et al. 2023. docs/papers.md lists what the paper leaves open and what we assume.
defaults:
  - override /aug@_global_.aug: none

task: hybrid

# Set a block to null to leave it out. `keep`: how many features mRMR selects. `weight`: after standardising.
blocks:
  network:
    kind: network
    backbone: resnet50.a1_in1k  # any timm name, or torchvision/<name>
    pretrained: true
    weights: null
    size: 224
    input: rgb  # or levelled or grey, as for the classifier
    output: logits  # or embedding, or layers
    layers: null
    class_token: false  # add that of each layer
    turns: 1  # features are averaged over this many of the 8 turns and flips
    keep: 500
    weight: 1
  lbp: {kind: lbp, size: 224, cell: 32, keep: 500, weight: 1}

criterion: MIQ  # MID, MIQ, FCD or FCQ
views: 2  # augmented copies of each training crop, unless aug=none

classifier: svm
classifiers:  # scikit-learn's arguments
  tree: {criterion: gini, max_leaf_nodes: 101}
  lda: {}
  naive_bayes: {}
  svm: {kernel: poly, degree: 3, coef0: 1, C: 1}
  knn: {n_neighbors: 1}
  subspace: {n_estimators: 30, max_features: 0.5}
  logistic: {C: 0.03, class_weight: balanced, max_iter: 1000}
