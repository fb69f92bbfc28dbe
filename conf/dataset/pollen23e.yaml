# Gonçalves et al. 2016, PMC4898734. Not urine: it stands in for a set of many shapes and few images.
defaults: [custom, _self_]

name: pollen23e
format: folders
obtain: A copy is at github.com/bruAristimunha/pollenData.
caveat: POLLEN23E names no slides, so grains of one slide may be in both training and test.
independent: true
group_level: image
metric: accuracy
