# Tests on the groups that a search set aside: those with no image in `tuned_on` of the search's winner.yaml.
defaults: [repeated, _self_]

kind: held_out
count: 1
