# Tests the groups that a search set aside, which its winner.yaml knows by `tuned_on`.
defaults: [repeated, _self_]

kind: held_out
count: 1
