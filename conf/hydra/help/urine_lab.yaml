defaults: [default, _self_]

template: |
  Train one run, or a study with -m.

    python run.py -m aug=exclude_one
    python run.py -m aug=all,none split.index=0,1,2 study=try
    python run.py dataset=custom dataset.root=my_photos dataset.metadata=patients.xlsx

  Choose with group=option:

  $APP_CONFIG_GROUPS
  Set any value with name=value. Add `--cfg job` to a command to list its values.
