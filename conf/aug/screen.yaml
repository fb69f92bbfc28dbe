# All operations at once, in a Plackett-Burman design, with any swept option that has two values
defaults: [all, _self_]

arms: screen
