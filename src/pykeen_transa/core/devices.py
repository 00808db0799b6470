"""The device that a user names."""

import torch


def resolve_device(device: str | torch.device | None) -> torch.device:
    """Return the named device, or CUDA if there is one. One that this machine lacks is an error."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except RuntimeError:
        raise ValueError(f"{device!r} is no torch device. Write, for example, cpu, cuda or cuda:1.") from None
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        found = torch.cuda.device_count()
        raise ValueError(f"The device is {device}, but torch finds {f'only {found}' if found else 'no'} CUDA device")
    return resolved
