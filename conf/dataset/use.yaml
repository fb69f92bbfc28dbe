# Liang et al. 2018
defaults: [custom, _self_]

name: use
format: voc
obtain: It is at github.com/174614361/Urinary-Sediment-Dataset; unpack it to Annotations, JPEGImages and ImageSets.
caveat: This set names no patients, so photos of one patient may be in both training and test.
independent: true
