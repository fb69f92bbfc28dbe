# Goswami, Aggrawal, Gupta and Agarwal 2021, arXiv:2111.10374
defaults: [custom, _self_]

name: umid
format: box_csv
download_url: https://raw.githubusercontent.com/dipamgoswami/UMID-Urine-Microscopic-Image-Dataset/2a80f9b659ee64aff3ac61a36e7967927838fdf9
caveat: UMID names no patients, so fields of one specimen may be in both training and test.
labels: {missedlabel: null}
points: {point-rbc: rbc, point-pus: pus, point-ep: ep}

independent: true
group_level: field
