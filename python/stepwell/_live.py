"""Exports a PyTorch module once, in a form whose weights can be replaced by name.

An exporter merges weights that are equal, and folds others into each other. Here the weights are the graph's inputs
while it is optimised, so nothing can be made of their values, and each stays whole under its own name.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch

from ._export.check import check
from ._export.convert import convert
from ._export.module import Output, plan_module
from ._export.plan import ExportError, Masks, Plan, input_name, private_copy, repeat, sample
from .errors import InputError
from .fragment import Seat
from .wire import Array

# isort: split
# After `check`, which turns its telemetry off.
import onnxruntime

# What `convert` puts before the name of each of a module's tensors.
_PREFIX = "weights."
# Each publish is tried on this many rows. One may differ: rounding alone can do that where a network is steep.
_ROWS = 4


class LiveModule:
    def __init__(
        self,
        module: Any,
        seat: Seat,
        outputs: Sequence[Output] | None,
        initial_state: Callable[[int], Any] | None,
        masks: Masks | None,
    ) -> None:
        if masks not in (None, "apply", "ignore"):
            raise InputError(f'Expected masks to be "apply" or "ignore", got {masks!r}.')
        self.masks: Masks = masks or "apply"
        self._plan_of: Callable[[torch.nn.Module], Plan] = lambda one: replace(
            plan_module(one, seat, outputs, initial_state), masks=self.masks
        )
        module = _as_module(module)
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                plan = self._plan_of(private_copy(module))
                self._model, self._specs = _with_weights_as_inputs(plan)
                self._content = self._filled(plan.weights)
                check(plan, self._content)
                _shake(plan.weights)
                check(plan, self._filled(plan.weights))
        except ExportError as error:
            raise InputError(str(error)) from error

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(self._model.SerializeToString(), options, ["CPUExecutionProvider"])
        self._observations = sample(plan.fields, _ROWS, seed=0)
        # Zeros would hide whatever is done to the state.
        self._state = [part + 0.25 if part.is_floating_point() else part for part in repeat(plan.state, _ROWS)]
        self._feed = {input_name(field): values for field, values in self._observations.items()}
        self._feed |= {f"state_in_{index}": part.numpy() for index, part in enumerate(self._state)}
        self._plan = self._plan_of(module)

    def files(self) -> dict[str, Array]:
        """Version 0."""
        return {"model.onnx": np.frombuffer(self._content, np.uint8)}

    def weights_of(self, module: Any) -> dict[str, Array]:
        """By their names in the graph, once the graph is seen to act on them as `module` does."""
        module = _as_module(module)
        weights = self._read(module)
        if module is not self._plan.weights:
            self._plan = self._plan_of(module)
        device = next((tensor.device for tensor in module.parameters()), torch.device("cpu"))
        with torch.no_grad(), _evaluating(module), torch.autocast(device.type, enabled=False):
            observations = {name: torch.tensor(values, device=device) for name, values in self._observations.items()}
            named, state = self._plan.step(observations, [part.to(device, copy=True) for part in self._state])
        expected = {**named, **{f"state_out_{index}": part for index, part in enumerate(state)}}
        results = self._session.run(None, self._feed | weights)
        for (name, tensor), actual in zip(expected.items(), results, strict=True):
            # A GPU may multiply in TF32, which is no more exact than float16.
            exact = device.type == "cpu" and tensor.dtype != torch.float16
            _compare(name, tensor.numpy(force=True), actual, 1e-4 if exact else 2e-2)
        return weights

    def _read(self, module: torch.nn.Module) -> dict[str, Array]:
        tensors = _tensors_of(module)
        for name, spec in self._specs.items():
            if name not in tensors or _spec_of(tensors[name]) != spec:
                found = "lacks it" if name not in tensors else "has {} {}".format(*_spec_of(tensors[name]))
                raise InputError(
                    f"The weights were not published: the stream's network has {name.removeprefix(_PREFIX)} as "
                    f"{spec[0]} {spec[1]}, and this one {found}. Publish the same network, or open a new stream."
                )
        return {name: tensors[name].numpy(force=True) for name in self._specs}

    def _filled(self, module: torch.nn.Module) -> bytes:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        del model.graph.input[len(model.graph.input) - len(self._specs) :]
        model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in self._read(module).items())
        return bytes(model.SerializeToString())


def _as_module(module: Any) -> torch.nn.Module:
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"Expected an ONNX file or a torch.nn.Module, got {type(module).__name__}.")
    # torch.compile wraps a module, and renames its tensors.
    return getattr(module, "_orig_mod", module)


def _tensors_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Tied weights are listed under each of their names."""
    named = chain(module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False))
    return {_PREFIX + name: tensor for name, tensor in named}


def _spec_of(tensor: torch.Tensor) -> tuple[torch.dtype, list[int]]:
    return tensor.dtype, list(tensor.shape)


def _with_weights_as_inputs(plan: Plan) -> tuple[onnx.ModelProto, Mapping[str, tuple[torch.dtype, list[int]]]]:
    """The optimised graph, whose last inputs are the tensors that it uses, and their dtypes and shapes."""
    model = onnx.load_from_string(convert(plan, optimize=False))
    tensors = _tensors_of(plan.weights)
    graph = model.graph
    for tensor in [tensor for tensor in graph.initializer if tensor.name in tensors]:
        graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        graph.initializer.remove(tensor)
    model = onnxscript.optimizer.optimize(model)
    return model, {one.name: _spec_of(tensors[one.name]) for one in model.graph.input if one.name in tensors}


def _shake(module: torch.nn.Module) -> None:
    """Gives every float another value, so that one left behind in the graph shows. A variance or a share stays one."""
    for tensor in chain(module.parameters(), module.buffers()):
        if tensor.is_floating_point():
            moved = tensor * torch.empty_like(tensor).uniform_(0.7, 0.95)
            tensor.copy_(torch.where(tensor == 0, torch.empty_like(tensor).uniform_(0.01, 0.1), moved))


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    training = [part for part in module.modules() if part.training]
    try:
        for part in training:
            part.training = False
        yield
    finally:
        for part in training:
            part.training = True


def _compare(name: str, expected: Array, actual: Array, tolerance: float) -> None:
    if np.isnan(expected).any():
        raise InputError(f"The weights were not published: the module's '{name}' is NaN. Training has diverged.")
    scale = min(max(float(np.abs(expected.astype(np.float64)).max()), 1), 100)
    wrong = ~np.isclose(actual, expected, rtol=tolerance, atol=tolerance * scale)
    if wrong.reshape(_ROWS, -1).any(axis=1).sum() > 1:
        raise InputError(
            f"The weights were not published: with them '{name}' is {actual[wrong][0]:.6g} where the module gives "
            f"{expected[wrong][0]:.6g}. Something other than its parameters and buffers has changed since the stream "
            "opened, such as a number or a tensor kept as a plain attribute. Keep that with register_buffer."
        )
