"""Uniform local binary patterns (8 neighbours, radius 1) for batches of grey images."""

import torch
import torch.nn.functional as F

BINS = 59
_DIAGONAL = 0.70711  # scikit-image rounds its sample offsets to five decimals
_CPU_CHUNK_PIXELS = 2**17  # keeps the float64 temporaries in cache
_GPU_CHUNK_PIXELS = 2**23


def _code_table() -> torch.Tensor:
    """The code of each 8-bit pattern: runs of ones by length and rotation, then all ones, then the rest."""
    table = [BINS - 1] * 256
    table[0], table[255] = 0, BINS - 2
    for length in range(1, 8):
        for rotation in range(8):
            pattern = sum(1 << ((bit - rotation) % 8) for bit in range(length))
            table[pattern] = 1 + (length - 1) * 8 + rotation
    return torch.tensor(table, dtype=torch.int32)


_CODE_TABLE = _code_table()


def _interpolate(padded: torch.Tensor, dim: int, direction: int) -> torch.Tensor:
    """Sample one diagonal offset away along `dim` (-1 or -2), which loses its padding.

    Rounding decides ties in flat regions, so the arithmetic is scikit-image's to the bit: float64,
    weights that depend on the position, and no fused multiply-add (hence no `lerp` or `addcmul`).
    """
    size = padded.shape[dim] - 2
    position = torch.arange(size, dtype=torch.float64, device=padded.device) + direction * _DIAGONAL
    weight = (position - position.floor()).view((-1,) if dim == -1 else (-1, 1))
    start = int(direction > 0)
    return (padded.narrow(dim, start, size) * (1 - weight)).add_(padded.narrow(dim, start + 1, size) * weight)


def _codes(grey: torch.Tensor) -> torch.Tensor:
    padded = F.pad(grey, (1, 1, 1, 1))
    exact = padded.double()
    centre = exact[:, 1:-1, 1:-1]
    left, right = _interpolate(exact, -1, -1), _interpolate(exact, -1, 1)
    bits = (  # anticlockwise from the right-hand neighbour
        padded[:, 1:-1, 2:] >= grey,
        _interpolate(right, -2, -1) >= centre,
        padded[:, :-2, 1:-1] >= grey,
        _interpolate(left, -2, -1) >= centre,
        padded[:, 1:-1, :-2] >= grey,
        _interpolate(left, -2, 1) >= centre,
        padded[:, 2:, 1:-1] >= grey,
        _interpolate(right, -2, 1) >= centre,
    )
    patterns = grey.new_zeros(grey.shape)
    for place, bit in enumerate(bits):
        patterns.add_(bit.view(torch.uint8), alpha=1 << place)
    return _CODE_TABLE.to(grey.device).index_select(0, patterns.flatten().int()).view(grey.shape)


def _chunks(grey: torch.Tensor) -> tuple[torch.Tensor, ...]:
    if grey.dtype != torch.uint8 or grey.ndim != 3 or 0 in grey.shape[1:]:
        raise ValueError(f"LBP needs uint8 images of shape (N, H, W), got {grey.dtype} {tuple(grey.shape)}")
    pixels = _CPU_CHUNK_PIXELS if grey.is_cpu else _GPU_CHUNK_PIXELS
    return grey.split(max(1, pixels // (grey.shape[1] * grey.shape[2])))


def lbp_codes(grey: torch.Tensor) -> torch.Tensor:
    """uint8 (N, H, W) -> uint8 codes, equal to `local_binary_pattern(image, 8, 1, "nri_uniform")`."""
    return torch.cat([_codes(chunk).byte() for chunk in _chunks(grey)]).to(grey.device)


def lbp_histograms(grey: torch.Tensor, cell: int = 32) -> torch.Tensor:
    """uint8 (N, H, W) -> float32 (N, cells * 59): row-major cells, each a histogram that sums to 1."""
    chunks = _chunks(grey)
    height, width = grey.shape[1:]
    if cell < 1 or height % cell or width % cell:
        raise ValueError(f"LBP cells of {cell} px do not tile an image of {height}x{width} px")
    rows, columns = height // cell, width // cell
    histograms = torch.empty(len(grey), rows * columns * BINS, dtype=torch.float32, device=grey.device)
    for chunk, out in zip(chunks, histograms.split([len(chunk) for chunk in chunks]), strict=True):
        # Each cell gets its own range of bins, so that one bincount serves the whole chunk.
        first_bin = torch.arange(0, out.numel(), BINS, dtype=torch.int32, device=chunk.device)
        first_bin = first_bin.view(len(chunk), rows, 1, columns, 1)
        bins = _codes(chunk).view(len(chunk), rows, cell, columns, cell).add_(first_bin)
        out.copy_(torch.bincount(bins.flatten(), minlength=out.numel()).view(out.shape))
    return histograms.div_(cell * cell)
