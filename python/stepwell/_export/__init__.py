"""Writes a trained policy as one ONNX file that needs no sidecar."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from stepwell._export.check import check
from stepwell._export.convert import convert
from stepwell._export.module import Output, plan_module
from stepwell._export.plan import ExportError, private_copy

__all__ = ["ExportError", "export"]


def export(
    model: Any,
    path: str | os.PathLike[str],
    env: Any = None,
    *,
    outputs: Sequence[Output] | None = None,
    initial_state: Callable[[int], Any] | None = None,
) -> Path:
    """Exports a Stable-Baselines3 model or a PyTorch module, once the result is seen to act as `model` does.

    Neither `model` nor `env` is changed, and `env` is never stepped.

    Args:
        env: For Stable-Baselines3, the training environment with its VecNormalize and VecFrameStack; by default the
            model's own. For a module, a single environment, of which only the spaces are read.
        outputs: For a module, what each tensor that `forward` returns means.
        initial_state: For a recurrent module, gives the zero state of a batch of that many rows. `forward` then takes
            the state after the observation, and returns the next state last.

    Raises:
        ExportError: The model cannot be exported faithfully. A file already at `path` is left as it was.
    """
    # A model can be Stable-Baselines3's only if that is loaded, and modules are exported without it.
    algorithms = sys.modules.get("stable_baselines3.common.base_class")
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        if algorithms and isinstance(model, algorithms.BaseAlgorithm):
            from stepwell._export.sb3 import plan_sb3

            if outputs is not None or initial_state is not None:
                raise ExportError("outputs and initial_state are for PyTorch modules. Leave them out for this model.")
            plan = plan_sb3(model, env)
        elif isinstance(model, torch.nn.Module):
            plan = plan_module(private_copy(model), env, outputs, initial_state)
        else:
            raise ExportError(
                f"Expected a Stable-Baselines3 model or a torch.nn.Module, got {type(model).__name__}. "
                "Load a saved model first, as with PPO.load(path)."
            )
        content = convert(plan)
        check(plan, content)

    # A run that is reading the old file must never see half of the new one.
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        draft.write_bytes(content)
        return draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
