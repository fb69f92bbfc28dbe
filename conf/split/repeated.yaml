kind: repeated
count: 10
shares: [6, 1, 3]  # train, validation, test
folds: false
seed: 0
index: null  # null: the first split in a single run, all of them with -m
train_share: 1  # of each split's training groups; sweep it for a learning curve
