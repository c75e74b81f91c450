import math

import numpy as np
import torch


def mesh(rows, columns=None, device="cpu"):
    """y and x on a grid, in float64."""
    ticks = (
        2 * math.pi * torch.arange(n, device=device).double() / n for n in (rows, columns or rows)
    )
    return torch.meshgrid(*ticks, indexing="ij")


def relative(a, b):
    a, b = (
        x.detach().cpu().numpy() if isinstance(x, torch.Tensor) else np.asarray(x) for x in (a, b)
    )
    assert a.shape == b.shape
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def mean_error(a, b):
    return np.mean([relative(x, y) for x, y in zip(a, b, strict=True)])
