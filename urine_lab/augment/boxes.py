"""Moving boxes with the pixels."""

import numpy as np
from scipy import ndimage

# A particle is taken for the ellipse in its box: the box's own corners would inflate it with every shear.
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_OUTLINE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_REFINEMENTS = 4


def move_boxes(boxes: np.ndarray, meshes: np.ndarray, side: int) -> np.ndarray:
    """Where boxes in square sources lie in the augmented images of the same side, perhaps outside them.

    Each box has its image's part of `Augmenter.source_mesh`. That leads from result to source, so it is inverted.
    """
    low, high = (corner[:, :, None] * (2 / side) - 1 for corner in (boxes[:, :2], boxes[:, 2:]))
    outlines = (low + high) / 2 + (high - low) / 2 * _OUTLINE

    # The mesh's corners give the homography, since distortion moves only inner nodes.
    origin = meshes[..., 0, 0]
    across, down = (meshes[..., 0, -1] - origin) / 2, (meshes[..., -1, 0] - origin) / 2
    inverse = np.linalg.inv(np.stack([across, down, origin + across + down], axis=-1))
    points = inverse[..., :2] @ outlines + inverse[..., 2:]
    points = undistorted = points[:, :2] / points[:, 2:].clip(1e-6)

    if (nodes := meshes.shape[-1]) > 2:
        regular = np.array(np.meshgrid(*[np.linspace(-1, 1, nodes)] * 2))
        shifts = np.einsum("bij,bjyx->ibyx", inverse[:, :2], meshes) - regular[:, None]
        box = np.indices(points[:, 0].shape)[0]
        for _ in range(_REFINEMENTS):
            x, y = ((points + 1) / 2 * (nodes - 1)).transpose(1, 0, 2)
            points = undistorted - np.stack([ndimage.map_coordinates(own, [box, y, x], order=1) for own in shifts], 1)

    moved = (points + 1) * (side / 2)
    return np.hstack([moved.min(axis=2), moved.max(axis=2)])
