"""A network as a graph of ATen operators with its batch norms folded: the form that the repairs work on."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


def kind(node: fx.Node) -> str:
    """Name a node's operator, the same for its in-place form: "conv2d", "relu" and so on. Other nodes give ""."""
    return getattr(node.target, "__name__", "").split(".")[0].rstrip("_") if node.op == "call_function" else ""


class Graph(nn.Module):
    """A copy of a network, in eval mode for good, whose convolutions all have a bias."""

    def __init__(self, network: nn.Module, size: int, channels: int = 3) -> None:
        super().__init__()
        sample = torch.zeros(2, channels, size, size)
        program = torch.export.export(
            copy.deepcopy(network).eval(), (sample,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)
        )
        traced = program.module(check_guards=False)
        graph = traced.graph
        graph.set_codegen(fx.graph.CodeGen())
        for node in list(graph.nodes):
            if kind(node) == "_assert_tensor_metadata":
                graph.erase_node(node)
            elif kind(node) in ("dropout", "to"):
                node.replace_all_uses_with(node.args[0])
                graph.erase_node(node)
        self.module = fx.GraphModule(traced, graph)
        for position, node in enumerate(self.weighted()):
            if kind(node) == "conv2d":
                self._fold(node, f"layer{position}")
        self.module.graph.eliminate_dead_code()
        self.module = fx.GraphModule(self.module, self.module.graph)

    def forward(self, image: Tensor) -> Tensor:
        return self.module(image.float())[0]

    def weighted(self) -> list[fx.Node]:
        """List the convolutions and linear layers whose weights are stored, not computed."""
        return [n for n in self.module.graph.nodes if kind(n) in ("conv2d", "linear") and n.args[1].op == "get_attr"]

    def tensor(self, node: Any) -> Tensor:
        """Return the parameter or buffer that a `get_attr` node stands for."""
        owner, _, name = node.target.rpartition(".")
        return getattr(self.module.get_submodule(owner), name)

    def is_depthwise(self, node: fx.Node) -> bool:
        """Tell whether each output channel of a weighted node sees only its own input channel."""
        weight = self.tensor(node.args[1])
        return bool(len(node.args) > 6 and node.args[6] == len(weight) and weight.shape[1] == 1)

    def is_pointwise(self, node: fx.Node) -> bool:
        """Tell whether a convolution mixes all the channels of one position."""
        return self.tensor(node.args[1]).shape[2:] == (1, 1) and node.args[6:] in ((), (1,))

    def run(self, image: Tensor, visit: Callable[[fx.Node, Tensor], Tensor]) -> Tensor:
        """Run the graph, and replace each float tensor that a node gives by what `visit` returns for it."""

        class Visitor(fx.Interpreter):
            def run_node(self, node: fx.Node) -> Any:
                value = super().run_node(node)
                return visit(node, value) if isinstance(value, Tensor) and value.is_floating_point() else value

        return Visitor(self.module).run(image.float())[0]

    def chains(self) -> Iterator[tuple[fx.Node, fx.Node, fx.Node]]:
        """Yield (convolution, tensor, convolution) where the tensor joins the two through at most a ReLU."""
        convolutions = [node for node in self.weighted() if kind(node) == "conv2d"]
        for first in convolutions:
            between = first
            user = next(iter(first.users))
            if len(first.users) == 1 and (
                kind(user) in ("relu", "relu6") or (kind(user) == "hardtanh" and user.args[1] == 0)
            ):
                between, user = user, next(iter(user.users))
            if len(between.users) == 1 and user in convolutions:
                yield first, between, user

    def _fold(self, convolution: fx.Node, name: str) -> None:
        source, weight_node, bias_node, *rest = (
            (*convolution.args, None) if len(convolution.args) == 2 else convolution.args
        )
        weight = self.tensor(weight_node)
        bias = weight.new_zeros(len(weight)) if bias_node is None else self.tensor(bias_node)
        norm = next(iter(convolution.users))
        if len(convolution.users) == 1 and kind(norm) == "batch_norm":
            scale, shift, mean, variance = (None if each is None else self.tensor(each) for each in norm.args[1:5])
            weight, bias = fuse_conv_bn_weights(weight, bias, mean, variance, norm.args[7], scale, shift)  # type: ignore[arg-type]
            norm.replace_all_uses_with(convolution)
            self.module.graph.erase_node(norm)
        stored = []
        with self.module.graph.inserting_before(convolution):
            for suffix, value in (("weight", weight), ("bias", bias)):
                self.module.register_parameter(f"{name}_{suffix}", nn.Parameter(value.detach().clone()))
                stored.append(self.module.graph.get_attr(f"{name}_{suffix}"))
        convolution.args = (source, *stored, *rest)
