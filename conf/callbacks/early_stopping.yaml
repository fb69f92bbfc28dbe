# Ends a run whose validation score has stopped rising. Add best_weights to go back to its peak.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val_score  # balanced accuracy, or a detector's mAP50
  mode: max
  patience: 2  # validations, of which a run has model.validations
