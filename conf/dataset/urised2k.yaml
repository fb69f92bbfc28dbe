# The four classes that come from enough specimens to be scored on unseen ones
defaults: [urised2k_seven, _self_]

caveat: null
labels:
  broken_leukocyte: leukocyte
  broken_erythrocyte: erythrocyte
  mycete: null
