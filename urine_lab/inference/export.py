"""Writing a bundle whose networks are ONNX files."""

import logging
import warnings
from pathlib import Path

import torch

from urine_lab.core.errors import UserError
from urine_lab.core.storage import atomic
from urine_lab.models.weights import WEIGHTS_FILE
from urine_lab.runs.bundle import Bundle, copy_for_sharing, task_of
from urine_lab.runs.records import MANIFEST_FILE


def export(model: str | Path, out: str | Path, *, trust_code: bool = False) -> None:
    bundle, out = Bundle(model, trust_code=trust_code), Path(out)
    if bundle.manifest.exported:
        raise UserError(f"{model} is exported already. Copy its folder.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} is not empty. Give a new folder for --out.")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with atomic(out.absolute()) as scratch, warnings.catch_warnings(action="ignore"):
        manifest = copy_for_sharing(bundle.folder, scratch)
        for weights in list(scratch.rglob(WEIGHTS_FILE)):
            weights.unlink()
        for name, graph in task_of(bundle.manifest).graphs(bundle.folder, len(bundle.manifest.scored_as)).items():
            try:
                program = torch.onnx.export(
                    graph.network.eval(),
                    (graph.example,),
                    input_names=["pixels"],
                    dynamic_shapes=(dict.fromkeys(graph.free_axes, torch.export.Dim.DYNAMIC),),
                    verbose=False,
                )
            except torch.onnx.OnnxExporterError as error:
                cause = str(error.__cause__ or error).strip().splitlines()[0]
                raise UserError(
                    f"PyTorch cannot export this network ({cause}). `predict` takes it as it is."
                ) from error
            assert program is not None
            # The exporter notes the path and line of each layer's source, which is nobody else's business.
            for node in program.model.graph.all_nodes():
                node.metadata_props.clear()
            program.save(scratch / f"{name}.onnx", external_data=False)
        manifest.model_copy(update={"exported": True, "files": [], "own_code": {}}).write(scratch / MANIFEST_FILE)
