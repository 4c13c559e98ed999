"""Poses as one trajectory for each coordinate, and trajectories as cosine coefficients."""

import math

import torch
from torch import Tensor, nn

from posecast.core.errors import SettingsError


def to_nodes(poses: Tensor) -> Tensor:
    """Map (batch, frames, joints, 3) to (batch, nodes, frames)."""
    return poses.flatten(2).transpose(1, 2)


def to_poses(nodes: Tensor) -> Tensor:
    # Contiguous, because torch takes the norm over a strided axis several times slower.
    return nodes.transpose(1, 2).contiguous().unflatten(2, (-1, 3))


def dct_matrix(length: int) -> Tensor:
    """Return the orthonormal DCT-II as (coefficients, frames), in float64."""
    steps = torch.arange(length, dtype=torch.float64)
    matrix = torch.cos(math.pi * steps[:, None] * (steps + 0.5) / length) * math.sqrt(2 / length)
    matrix[0] /= math.sqrt(2)
    return matrix


class Cosines(nn.Module):
    """This module takes the DCT of the observed poses, padded with the last pose, and inverts it for whole windows."""

    encoder: Tensor
    decoder: Tensor

    def __init__(self, observed: int, future: int, coefficients: int | None) -> None:
        super().__init__()
        self.size = coefficients or observed + future
        if self.size > observed + future:
            raise SettingsError(f"--coefficients must be at most the window's {observed + future} frames")
        dct = dct_matrix(observed + future)[: self.size]
        encoder = dct.T[:observed].clone()
        encoder[-1] += dct.T[observed:].sum(0)  # the padding, folded in
        self.register_buffer("encoder", encoder.float().contiguous(), persistent=False)
        self.register_buffer("decoder", dct.float(), persistent=False)

    def encode(self, observed: Tensor) -> Tensor:
        """Map (batch, observed, joints, 3) to (batch, nodes, coefficients)."""
        return to_nodes(observed) @ self.encoder

    def decode(self, coefficients: Tensor) -> Tensor:
        """Map (batch, nodes, coefficients) to (batch, observed + future, joints, 3)."""
        return to_poses(coefficients @ self.decoder)
