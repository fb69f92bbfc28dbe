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
# Fields that were photographed again, found by matching label positions under a shift. Not complete.
same_group:
  - [105.jpg, 112.jpg]
  - [106.jpg, 85.jpg, 92.jpg]
  - [164.jpg, 171.jpg]
  - [167.jpg, 174.jpg, 182.jpg]
  - [205.jpg, 212.jpg, 219.jpg, 226.jpg]
  - [233.jpg, 240.jpg, 247.jpg, 254.jpg, 288.jpg]
  - [260.jpg, 267.jpg, 274.jpg]
  - [261.jpg, 268.jpg]
  - [324.jpg, 341.jpg]
  - [363.jpg, 369.jpg]
  - [392.jpg, 422.jpg, 427.jpg]
  - [394.jpg, 441.jpg]
  - [398.jpg, 404.jpg]
  - [403.jpg, 409.jpg]
  - [41.jpg, 50.jpg]
  - [421.jpg, 426.jpg, 431.jpg, 506.jpg, 511.jpg, 516.jpg, 536.jpg]
  - [435.jpg, 440.jpg, 482.jpg, 487.jpg, 512.jpg, 527.jpg, 532.jpg, 537.jpg]
  - [45.jpg, 54.jpg]
  - [491.jpg, 496.jpg]
  - [518.jpg, 523.jpg]
  - [563.jpg, 566.jpg]
  - [573.jpg, 576.jpg]
  - [575.jpg, 578.jpg]
  - [585.jpg, 594.jpg]
  - [590.jpg, 606.jpg]
  - [646.jpg, 648.jpg]
  - [650.jpg, 659.jpg]
  - [66.jpg, 74.jpg]
  - [662.jpg, 669.jpg]
  - [666.jpg, 670.jpg]
  - [688.jpg, 692.jpg]
  - [701.jpg, 703.jpg]
  - [746.jpg, 753.jpg, 754.jpg]
  - [762.jpg, 764.jpg]
