"""Turns a plan into the bytes of an ONNX file."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from gymnasium import spaces
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass
from torch.distributions import Distribution

from stepwell._export.plan import ExportError, Plan, fields_of, input_name, repeat, sample

_ROLES = {"q_values": "qValues", "log_std": "logStd"}


class _Traced(torch.nn.Module):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.weights, self.step = plan.weights, plan.step

    def forward(self, observations: dict[str, torch.Tensor], state: list[torch.Tensor]) -> list[torch.Tensor]:
        outputs, after = self.step(observations, state)
        return [*outputs.values(), *after]


def convert(plan: Plan, optimize: bool = True) -> bytes:
    # The exporter takes an axis of length 1 to be fixed.
    rows = 3
    observations = {name: torch.tensor(values) for name, values in sample(plan.fields, rows, seed=0).items()}
    state = repeat(plan.state, rows)
    outputs = list(plan.step(observations, state)[0])
    inputs = [input_name(field) for field in plan.fields]
    pairs = {f"state_in_{index}": f"state_out_{index}" for index in range(len(state))}
    free = {0: torch.export.Dim("batch")}
    try:
        with _tracing():
            program = torch.onnx.export(
                _Traced(plan).eval(),
                (observations, state),
                input_names=[*inputs, *pairs],
                output_names=[*outputs, *pairs.values()],
                dynamic_shapes=(dict.fromkeys(observations, free), [free] * len(state)),
                opset_version=18,
                dynamo=True,
                optimize=optimize,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ExportError(
            f"PyTorch could not convert the model: {str(error.__cause__ or error).splitlines()[0]}\n"
            "The usual cause is Python code that branches on a tensor's values or on the number of rows. "
            "Use torch.where instead."
        ) from error
    assert program is not None
    # Values are named after their operators, so an output called 'mean' may not be the only one.
    NameFixPass()(program.model)
    # The exporter notes local paths, which would give the same weights another hash on each machine.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props["stepwell"] = json.dumps(_sidecar(plan, outputs, pairs))
    return bytes(program.model_proto.SerializeToString())


def _sidecar(plan: Plan, outputs: list[str], pairs: dict[str, str]) -> dict[str, object]:
    inputs: dict[str, dict[str, object]] = {before: {"state": after} for before, after in pairs.items()}
    for field in plan.fields:
        # Any scaling of pixels is in the graph already.
        settings = inputs[input_name(field)] = {"divide": 1}
        if field:
            settings["fields"] = [field]
        if field in plan.stacks:
            settings["stack"] = plan.stacks[field]
    sidecar: dict[str, object] = {"inputs": inputs, "outputs": {name: _ROLES.get(name, name) for name in outputs}}
    if any(isinstance(space, spaces.Box) for space in fields_of(plan.action_space).values()):
        sidecar["action"] = {"scaling": "clip" if not plan.squashed else "tanh" if "mean" in outputs else "rescale"}
    if plan.wrappers:
        sidecar["wrappers"] = plan.wrappers
    if plan.masks:
        sidecar["masks"] = plan.masks
    return sidecar


@contextmanager
def _tracing() -> Iterator[None]:
    """Turns off distributions' checks, which branch on data, and the exporter's remarks, which `check` supersedes."""
    validated = Distribution._validate_args
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    Distribution.set_default_validate_args(False)
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        Distribution.set_default_validate_args(validated)
        logger.setLevel(level)
