"""The catalogue of shapes: the substance of each, how to draw it and how often it turns up."""

from collections.abc import Callable
from typing import NamedTuple

from numpy.random import Generator

from . import faceted, rounded
from .geometry import Drawing


class Shape(NamedTuple):
    substance: str
    habit: str
    draw: Callable[[Generator], Drawing]
    # Illustrative weights that unbalance the classes; they are not measured prevalences.
    abundance: float = 1.0


SHAPES: dict[str, Shape] = {
    f"{shape.substance}_{shape.habit}": shape
    for shape in (
        Shape("magnesium_ammonium_phosphate", "coffin_lid", faceted.coffin_lid, abundance=4),
        Shape("bilirubin", "needles", faceted.needle_cluster),
        Shape("calcium_carbonate", "sphere", rounded.striated_sphere),
        Shape("calcium_carbonate", "dumbbell", rounded.striated_twin),
        Shape("calcium_oxalate", "envelope", faceted.envelope, abundance=5),
        Shape("calcium_oxalate", "dodecahedron", faceted.dodecahedron),
        Shape("calcium_oxalate", "dumbbell", rounded.dumbbell),
        Shape("calcium_oxalate", "oval", rounded.oval, abundance=2),
        Shape("calcium_oxalate", "picket", faceted.picket),
        Shape("calcium_phosphate", "rosette", faceted.wedge_rosette, abundance=2),
        Shape("cystine", "hexagon", faceted.layered_hexagon),
        Shape("uric_acid", "rhombic", faceted.rhombic_plate, abundance=3),
        Shape("uric_acid", "rosette", faceted.petal_rosette),
        Shape("ammonium_urate", "thorn_apple", rounded.thorn_apple),
        Shape("ammonium_urate", "sphere", rounded.smooth_spheres),
    )
}

SUBSTANCES: dict[str, str] = {label: shape.substance for label, shape in SHAPES.items()}
