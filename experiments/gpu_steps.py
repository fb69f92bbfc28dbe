"""Ways to fill a GPU with the default classifier: steps a second of all runs together, on batches that are ready.

python -m experiments.gpu_steps
"""

import copy
import multiprocessing
import time
from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from torch import nn
from torch.nn import functional

from experiments.common import configured, publish
from urine_lab.tasks.classifier.settings import Classifier

CLASSES, SECONDS = 4, 1.0
Step = Callable[[], object]


def network() -> nn.Module:
    settings = Classifier(**configured("model.size=64", "model.max_stride=16")["model"])
    built = settings.build_network(CLASSES, load=True)
    settings.freeze_early_layers(built[0])
    return built.cuda()


def descending(forward: Callable[[torch.Tensor], torch.Tensor], weights: list[torch.Tensor], *shape: int) -> Step:
    optimizer = torch.optim.AdamW([own for own in weights if own.requires_grad], fused=True, capturable=True)
    images = 255 * torch.rand(*shape, 3, 64, 64, device="cuda")
    targets = torch.randint(CLASSES, shape, device="cuda").flatten()

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            loss = functional.cross_entropy(forward(images).flatten(0, -2), targets)
        loss.backward()
        optimizer.step()

    return step


def plain(own: nn.Module) -> Step:
    return descending(own, list(own.parameters()), 16)


def stacked(own: Any, runs: int) -> Step:
    own = copy.deepcopy(own).to(memory_format=torch.contiguous_format)
    own[0][0] = nn.Identity()  # vmap knows no memory formats
    weights, buffers = torch.func.stack_module_state([own] * runs)
    forward = torch.vmap(lambda *state: torch.func.functional_call(own, state[:2], state[2]))
    return descending(lambda images: forward(weights, buffers, images), list(weights.values()), runs, 16)


def graphed(step: Step) -> Step:
    """On a stream of its own."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        step()

    def replay(keeps_alive: Step = step) -> None:
        with torch.cuda.stream(stream):
            graph.replay()

    return replay


def rate(steps: list[Step], ready: Callable[[], object] = lambda: None) -> float:
    for step in steps * 3:
        step()
    torch.cuda.synchronize()
    ready()
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        for step in steps * 10:
            step()
        torch.cuda.synchronize()
        count += 10 * len(steps)
    return count / (time.perf_counter() - start)


def kernels(step: Step) -> dict[str, float]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        step()
        torch.cuda.synchronize()
    spans = [event.device_time for event in profile.events() if event.device_type.name == "CUDA"]
    return {"kernels": len(spans), "kernel_ms": round(sum(spans) / 1000, 2)}


def in_a_process(barrier: Any, rates: Any) -> None:
    torch.backends.cudnn.deterministic = True
    own = network()
    graphs = [graphed(plain(copy.deepcopy(own))) for _ in range(8)]
    rates.put([rate(steps, barrier.wait) for steps in ([plain(own)], graphs[:1], graphs)])


def in_processes(count: int) -> list[float]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["experiments.common", "timm"])
    barrier, rates = context.Barrier(count, timeout=60), context.Queue()
    for _ in range(count):
        context.Process(target=in_a_process, args=(barrier, rates)).start()
    return [sum(own) for own in zip(*(rates.get(timeout=60) for _ in range(count)), strict=True)]


def main() -> None:
    torch.backends.cudnn.deterministic = True
    own, rows = network(), []

    def note(way: str, processes: int, runs: int, steps: float, **more: float) -> None:
        rows.append({"way": way, "processes": processes, "runs_in_each": runs, "steps_a_second": round(steps), **more})
        print(rows[-1], flush=True)

    note("eager", 1, 1, rate([plain(own)]))
    graphs = [graphed(plain(copy.deepcopy(own))) for _ in range(16)]
    for count in (1, 4, 8, 16):
        note("graphs", 1, count, rate(graphs[:count]))
    for (way, runs), steps in zip((("eager", 1), ("graphs", 1), ("graphs", 8)), in_processes(8), strict=True):
        note(way, 8, runs, steps)
    note("stacked, graph", 1, 12, 12 * rate([graphed(stacked(own, 12))]))
    step = plain(own)
    step()
    rows[0] |= kernels(step)  # last, since the profiler slows what follows it
    publish("gpu_steps", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
