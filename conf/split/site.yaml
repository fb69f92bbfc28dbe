# A split for each site, which is tested by a model that has seen only the other sites.
defaults: [kfold, _self_]

kind: site
count: 1  # not used: the sites decide
