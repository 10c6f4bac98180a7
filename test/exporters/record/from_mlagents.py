"""ML-Agents' actors, through its own exporter."""

# ruff: noqa: E402

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch
from gymnasium import spaces

# These need an older protobuf and NumPy than the other exporters do, and have no part in an export.
for module in ["_envs.environment", "_envs.communicator_objects.training_analytics_pb2", ".trainers.buffer"]:
    sys.modules[f"mlagents{module}"] = MagicMock()

from mlagents.trainers.settings import NetworkSettings
from mlagents.trainers.torch_entities.model_serialization import ModelSerializer
from mlagents.trainers.torch_entities.networks import SimpleActor
from mlagents_envs.base_env import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType
from script import CHOICE, RECORDED, VECTOR, Script, scramble

# ML-Agents was written for the exporter that PyTorch no longer picks by default.
legacy_export = torch.onnx.export
torch.onnx.export = lambda *args, **options: legacy_export(*args, **options, dynamo=False)


def record(name, action_space, action_spec, memory=None):
    torch.manual_seed(1)
    observed = [ObservationSpec(VECTOR.shape, (DimensionProperty.NONE,), ObservationType.DEFAULT, "vector")]
    actor = SimpleActor(observed, NetworkSettings(hidden_units=8, num_layers=1, memory=memory), action_spec)
    scramble(actor.network_body)
    scramble(actor.action_model)
    size = actor.memory_size
    policy = SimpleNamespace(actor=actor, behavior_spec=BehaviorSpec(observed, action_spec), export_memory_size=size)
    ModelSerializer(policy).export_policy_model(str(RECORDED / name))
    state = [torch.zeros(1, 1, size)]

    def act(observation):
        mask = torch.ones(1, sum(action_spec.discrete_branches))
        outputs = actor([torch.as_tensor(observation)[None]], mask, state[0])
        state[:] = outputs[5:] or state
        return outputs[4].reshape(action_space.shape)

    Script(VECTOR, action_space).play(act).save(name)


UNIT = spaces.Box(-1, 1, (2,))
MEMORY = NetworkSettings.MemorySettings(sequence_length=4, memory_size=8)
record("mlagents-box", UNIT, ActionSpec.create_continuous(2))
record("mlagents-box-lstm", UNIT, ActionSpec.create_continuous(2), MEMORY)
record("mlagents-discrete", CHOICE, ActionSpec.create_discrete((4,)))
record("mlagents-branches", spaces.MultiDiscrete([3, 2]), ActionSpec.create_discrete((3, 2)))
