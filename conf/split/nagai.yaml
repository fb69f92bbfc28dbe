# The crystal paper's rule. It leaks where a class has one group.
defaults: [repeated, _self_]

kind: nagai
