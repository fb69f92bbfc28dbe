"""The shortcut test: how well the colour of a crop's rim alone predicts its class."""

import numpy as np

SIDE = 24


def rim_colours(pixels: np.ndarray) -> np.ndarray:
    """Brightness and two tints of the outermost pixels. The median overlooks a particle that touches the rim."""
    rim = np.concatenate([pixels[:, :, [0, -1], :], pixels[:, :, :, [0, -1]].swapaxes(2, 3)], axis=2)
    red, green, blue = np.median(rim.reshape(len(pixels), 3, -1), axis=2).T
    return np.column_stack([red + green + blue, red - green, blue - green])


def guess_from_background(colours: np.ndarray, labels: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesClassifier  # a finished study need not wait for the import

    forest = ExtraTreesClassifier(30, min_samples_leaf=3, class_weight="balanced", random_state=0)
    return forest.fit(colours[train], labels[train]).predict(colours[test])
