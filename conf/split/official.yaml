# The publisher's partitions. Results are marked as leaky if a group is in several.
defaults: [repeated, _self_]

kind: official
count: 1
