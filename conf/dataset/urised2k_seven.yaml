# Chan, Wu, Zhang, Yao and Wang 2024, doi:10.32604/cmes.2023.029485, with the authors' seven classes
defaults: [custom, _self_]

name: urised2k
format: yolo
obtain: Its YOLO form is at github.com/jessie-z059/urised2k_yolov8.
caveat: Three of the seven classes come almost wholly from one or two specimens, so their figures are unsound.
group_pattern: '^\d{4}-\d\d-\d\d_S\d+'  # the date and the S number
unmatched_group: no_id
labels: {other: null}
