"""The workload's ONNX file as a PyTorch module with the same weights, acting greedily."""

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from . import envs
from .harness import Task

ACTIVATIONS = {"Tanh": nn.Tanh, "Relu": nn.ReLU, "LeakyRelu": nn.LeakyReLU, "Flatten": nn.Flatten}


def layer(node: onnx.NodeProto, weights: list[torch.Tensor]) -> nn.Module:
    if node.op_type in ACTIVATIONS:
        return ACTIVATIONS[node.op_type]()
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    outputs, inputs, *kernel = weights[0].shape
    module: nn.Module
    if node.op_type == "Gemm" and attributes.get("transB"):
        module = nn.Linear(inputs, outputs, device="meta")
    elif node.op_type == "Conv":
        module = nn.Conv2d(inputs, outputs, kernel[0], attributes["strides"][0], bias=len(weights) > 1, device="meta")
    else:
        raise ValueError(f"Expected a chain of Gemm, Conv and activations, but the model has a {node.op_type}.")
    module.load_state_dict(dict(zip(("weight", "bias"), weights, strict=False)), assign=True)
    return module


class Policy(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        graph = onnx.load(task.model).graph
        stored = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}
        nodes = list(graph.node)
        self.divisor = float(stored[nodes.pop(0).input[1]]) if nodes[0].op_type == "Div" else None
        self.layers = nn.Sequential(*(layer(node, [stored[name] for name in node.input[1:]]) for node in nodes))
        self.discrete = graph.output[0].name == "logits"
        if not self.discrete:
            space = envs.make(task.env).action_space
            self.low, self.high = torch.tensor(space.low), torch.tensor(space.high)
        self.requires_grad_(False)

    def head(self, observations: torch.Tensor) -> torch.Tensor:
        observations = observations.float()
        output: torch.Tensor = self.layers(observations / self.divisor if self.divisor else observations)
        return output

    def choose(self, head: torch.Tensor) -> torch.Tensor:
        return head.argmax(-1) if self.discrete else head.clamp(self.low, self.high)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.choose(self.head(observations))
