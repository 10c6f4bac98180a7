"""Writes a trained policy as one ONNX file that needs no sidecar."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from stepwell._export.check import check
from stepwell._export.convert import convert
from stepwell._export.module import Output, plan_module
from stepwell._export.pipeline import Normalize
from stepwell._export.plan import ExportError, Masks, private_copy

__all__ = ["ExportError", "export"]


def export(
    model: Any,
    path: str | os.PathLike[str],
    env: Any = None,
    *,
    outputs: Sequence[Output] | None = None,
    initial_state: Callable[[int], Any] | None = None,
    normalize: Normalize = None,
    masks: Masks | None = None,
) -> Path:
    """Exports a Stable-Baselines3 model or a PyTorch module, once the result is seen to act as `model` does.

    Neither `model` nor `env` is changed, and `env` is never stepped.

    Args:
        model: The model or module, or the path of a Stable-Baselines3 model's zip file.
        env: The environment, wrapped as in training. For Stable-Baselines3 it is by default the model's own.
        outputs: For a module, what each tensor that `forward` returns means.
        initial_state: For a recurrent module, gives the zero state of a batch of that many rows. `forward` then takes
            the state after the observation, and returns the next state last.
        normalize: The file that `VecNormalize.save` wrote, or False if the file is not to normalise observations. By
            default the statistics are those in `env`, or those saved with the zip file.
        masks: Whether the policy was trained with action masks ("apply") or without ("ignore"). It is known for
            Stable-Baselines3.

    Raises:
        ExportError: The model cannot be exported faithfully. A file already at `path` is left as it was.
    """
    if masks not in (None, "apply", "ignore"):
        raise ExportError(f'Expected masks to be "apply" or "ignore", got {masks!r}.')
    if not (normalize is None or normalize is False or isinstance(normalize, str | os.PathLike)):
        raise ExportError(f"Expected normalize to be the path of a VecNormalize's file or False, got {normalize!r}.")
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        saved_at = None
        if isinstance(model, str | os.PathLike):
            from stepwell._export.saved import load_model, zip_file_at

            saved_at = zip_file_at(model)
            model = load_model(saved_at)
        # A model can be Stable-Baselines3's only if that is loaded, and modules are exported without it.
        algorithms = sys.modules.get("stable_baselines3.common.base_class")
        if algorithms and isinstance(model, algorithms.BaseAlgorithm):
            from stepwell._export.sb3 import plan_sb3

            if outputs is not None or initial_state is not None:
                raise ExportError("outputs and initial_state are for PyTorch modules. Leave them out for this model.")
            plan = plan_sb3(model, env, normalize, saved_at)
        elif isinstance(model, torch.nn.Module):
            plan = plan_module(private_copy(model), env, outputs, initial_state, normalize)
        else:
            raise ExportError(
                f"Expected a Stable-Baselines3 model, its zip file or a torch.nn.Module, got {type(model).__name__}."
            )
        plan = replace(plan, masks=masks or plan.masks)
        content = convert(plan)
        check(plan, content)

    # A run that is reading the old file must never see half of the new one.
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        draft.write_bytes(content)
        return draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
