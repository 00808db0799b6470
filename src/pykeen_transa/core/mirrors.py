"""Mirrored pairs of dimensions, with which TransA can model a symmetric relation.

If (h, r, t) and (t, r, h) both hold, a translation has to be near 0, and then h itself beats t. In a mirrored pair
each entity has the coordinates (z, -z). With the relation at (c, c) and u = z_h - z_t, the residuals are |c + u| and
|c - u|. A matrix that weighs only their product gives 2 |c^2 - u^2|: the same in both directions, 0 at u = c and
u = -c, and not 0 for h = t. No positive semi-definite matrix can do that.

With k pairs, dimension i is paired with dimension k + i.
"""

import torch
from torch import Tensor


def mirror_(coordinates: Tensor) -> Tensor:
    """Move the (n, 2k) coordinates to the nearest ones whose second half is minus the first."""
    first, second = coordinates.chunk(2, dim=1)
    second.copy_(-first.sub_(second).div_(2))
    return coordinates


def pair_products(pairs: int, device: torch.device) -> Tensor:
    """Return the (2k, 2k) matrix that weighs only the product within each pair."""
    return torch.eye(2 * pairs, device=device).roll(pairs, dims=1)
