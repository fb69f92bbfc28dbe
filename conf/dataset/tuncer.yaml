# The data of Yildirim et al. 2023, PMC10093318
defaults: [custom, _self_]

name: tuncer
format: folders
obtain: It is at github.com/ttuncer/urinedataset; unpack it into a folder for each class.
caveat: This set names no patients, so crops of one patient may be in both training and test.
independent: true
group_level: image
