best_weights:
  _target_: urine_lab.tasks.callbacks.BestWeights
  monitor: val_score  # balanced accuracy, or a detector's mAP50
  mode: max
