"""RLlib: an RLModule exported as in its inference examples, and the old API stack's `export_model`."""

import os
import shutil
import tempfile

# Nothing here needs a cluster, so Ray may not start one.
os.environ.update(RAY_ENABLE_AUTO_CONNECT="0", RAY_USAGE_STATS_ENABLED="0")

import torch
from ray.rllib.algorithms.ppo import PPOConfig, PPOTorchPolicy
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils.spaces.space_utils import unsquash_action
from ray.tune import register_env
from script import CHOICE, STEPS, TORQUE, VECTOR, Script, path_of, scramble


class Flat(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, obs, *state):
        if not state:
            return self.module.forward_inference({"obs": obs})["action_dist_inputs"]
        out = self.module.forward_inference({"obs": obs, "state_in": {"h": state[0], "c": state[1]}})
        return out["action_dist_inputs"], out["state_out"]["h"], out["state_out"]["c"]


def from_module(name, action_space, recurrent=False):
    torch.manual_seed(1)
    register_env(name, lambda _: Script(VECTOR, action_space))
    config = PPOConfig().environment(name, disable_env_checking=True)
    lstm = {"use_lstm": True, "lstm_cell_size": 6, "max_seq_len": 4, "vf_share_layers": True} if recurrent else {}
    config.rl_module(model_config={"fcnet_hiddens": [8], **lstm})
    runner = SingleAgentEnvRunner(config=config)
    module = Flat(scramble(runner.module)).eval()
    runner.sample(num_timesteps=STEPS, explore=False)
    if recurrent:
        # Observations have a time axis, and state is (batch, layers, cells).
        torch.onnx.export(
            module,
            (torch.zeros(1, 1, 5), torch.zeros(1, 1, 6), torch.zeros(1, 1, 6)),
            path_of(name),
            input_names=["obs", "state_in_h", "state_in_c"],
            output_names=["action_dist_inputs", "state_out_h", "state_out_c"],
        )
    else:
        torch.onnx.export(
            module,
            (torch.zeros(1, 5),),
            path_of(name),
            input_names=["obs"],
            output_names=["action_dist_inputs"],
            dynamic_shapes={"obs": {0: torch.export.Dim("batch")}},
        )
    runner.env.unwrapped.envs[0].unwrapped.save(name)


def from_old_stack(name, action_space):
    torch.manual_seed(1)
    config = PPOConfig().api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    policy = PPOTorchPolicy(VECTOR, action_space, config.training(model={"fcnet_hiddens": [8]}).to_dict())
    scramble(policy.model)
    env = Script(VECTOR, action_space)
    env.play(lambda obs: unsquash_action(policy.compute_single_action(obs, explore=False)[0], action_space))
    with tempfile.TemporaryDirectory() as folder:
        policy.export_model(folder, onnx=17)
        shutil.move(f"{folder}/model.onnx", path_of(name))
    env.save(name)


from_module("rllib-discrete", CHOICE)
from_module("rllib-box", TORQUE)
from_module("rllib-lstm", CHOICE, recurrent=True)
from_old_stack("rllib-old-stack-discrete", CHOICE)
from_old_stack("rllib-old-stack-box", TORQUE)
