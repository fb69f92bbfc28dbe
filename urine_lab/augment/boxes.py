"""Moving boxes with the pixels."""

import numpy as np
from scipy import ndimage

# A particle is taken for the ellipse in its box: the box's own corners would inflate it with every shear.
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_OUTLINE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_REFINEMENTS = 4


def move_boxes(boxes: np.ndarray, mesh: np.ndarray, side: int) -> np.ndarray:
    """Where boxes in a square source lie in its augmented image of the same side, perhaps outside it.

    `mesh` is that image's part of `Augmenter.source_mesh`. It leads from the result to the source, so it is inverted.
    """
    low, high = (corner[:, :, None] * (2 / side) - 1 for corner in (boxes[:, :2], boxes[:, 2:]))
    outlines = ((low + high) / 2 + (high - low) / 2 * _OUTLINE).transpose(1, 0, 2).reshape(2, -1)

    # The mesh's corners give the homography, since distortion moves only inner nodes.
    across, down = (mesh[:, 0, -1] - mesh[:, 0, 0]) / 2, (mesh[:, -1, 0] - mesh[:, 0, 0]) / 2
    inverse = np.linalg.inv(np.column_stack([across, down, mesh[:, 0, 0] + across + down]))
    points = inverse @ np.vstack([outlines, np.ones(outlines.shape[1])])
    points = undistorted = points[:2] / points[2].clip(1e-6)

    if (nodes := mesh.shape[-1]) > 2:
        shifts = np.tensordot(inverse, mesh, 1)[:2] - np.meshgrid(*[np.linspace(-1, 1, nodes)] * 2)
        for _ in range(_REFINEMENTS):
            places = (points[::-1] + 1) / 2 * (nodes - 1)
            points = undistorted - [ndimage.map_coordinates(shift, places, order=1) for shift in shifts]

    moved = (points.reshape(2, -1, len(_ANGLES)) + 1) * (side / 2)
    return np.vstack([moved.min(axis=2), moved.max(axis=2)]).T
