# Photos and polygons from CHU Orléans, at github.com/petarmajic/urinary-crystal-segmentation. Tested on its layout only.
defaults: [custom, _self_]

name: urinary_crystals
format: yolo
obtain: It is the folder data/annotated of github.com/petarmajic/urinary-crystal-segmentation.
caveat: This set names no patients and shows some samples several times, so one may be in both training and test.
independent: true
background_photos: false  # its photos without a label file were never labelled
labels:
  brushite: Br_brushite
  calcite: CAL_calcite
  caoxite: C3_caoxite
  cystine: CYS_cystine
  dihydroxyadénine: DHAd_dihydroxyadénine
