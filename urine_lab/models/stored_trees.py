"""Opening decision trees that were saved before scikit-learn 1.10, which gave trees categorical splits."""

import io
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF

_SCHEMA = "schema.json"
_NEW_ATTRIBUTES = "categorical_features", "is_categorical_", "_categorical_encoder", "_preprocessor"
_NONE = {"__class__": "str", "__module__": "builtins", "__loader__": "JsonNode", "content": "null", "is_json": True}
_ARRAY = {"__class__": "ndarray", "__module__": "numpy", "__loader__": "NdArrayNode", "type": "numpy"}
_NOT_CATEGORICAL = _NO_SPLIT = -1


def with_current_trees(saved: bytes) -> bytes:
    """From the content of a skops file to that of one which opens today. Trees within forests count too."""
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        schema = json.loads(archive.read(_SCHEMA))
        if not (old := list(_attributes_of_old_trees(schema))):
            return saved
        files = {name: archive.read(name) for name in archive.namelist()}

    def stored(array: np.ndarray) -> dict[str, str]:
        np.save(buffer := io.BytesIO(), array)
        files[name := f"added-{len(files)}.npy"] = buffer.getvalue()
        return _ARRAY | {"file": name}

    for attributes in old:
        tree = attributes["content"]["tree_"]
        arguments, state = tree["__reduce__"]["args"]["content"], tree["content"]["content"]
        arguments.append(stored(np.full(int(arguments[0]["content"]), _NOT_CATEGORICAL, np.intp)))
        state["nodes"] = stored(_current_nodes(np.load(io.BytesIO(files[state["nodes"]["file"]]))))
        attributes["content"] |= dict.fromkeys(_NEW_ATTRIBUTES, _NONE)
        attributes["key_types"]["content"] += attributes["key_types"]["content"][:1] * len(_NEW_ATTRIBUTES)

    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name, content in (files | {_SCHEMA: json.dumps(schema).encode()}).items():
            archive.writestr(name, content)
    return result.getvalue()


def _attributes_of_old_trees(node: Any) -> Iterator[dict[str, Any]]:
    match node:
        case {"content": {"tree_": {"__reduce__": {"args": {"content": [_, _, _]}}}}}:
            yield node
        case dict() | list():
            for inner in node.values() if isinstance(node, dict) else node:
                yield from _attributes_of_old_trees(inner)


def _current_nodes(old: np.ndarray) -> np.ndarray:
    nodes = np.zeros(len(old), NODE_DTYPE)
    for name in old.dtype.names:
        nodes[name] = old[name]
    nodes["split_kind"][old["left_child"] == TREE_LEAF] = _NO_SPLIT
    return nodes
