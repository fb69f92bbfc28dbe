defaults: [custom, _self_]

name: synthetic
format: folders
caveat: "Synthetic data: these figures say nothing about real specimens."
group_level: photo
metric: accuracy
hierarchy:
  ammonium_urate:
    - ammonium_urate_thorn_apple
    - ammonium_urate_sphere
  bilirubin:
    - bilirubin_needles
  calcium_carbonate:
    - calcium_carbonate_sphere
    - calcium_carbonate_dumbbell
  calcium_oxalate:
    - calcium_oxalate_envelope
    - calcium_oxalate_dodecahedron
    - calcium_oxalate_dumbbell
    - calcium_oxalate_oval
    - calcium_oxalate_picket
  calcium_phosphate:
    - calcium_phosphate_rosette
  cystine:
    - cystine_hexagon
  magnesium_ammonium_phosphate:
    - magnesium_ammonium_phosphate_coffin_lid
  uric_acid:
    - uric_acid_rhombic
    - uric_acid_rosette
