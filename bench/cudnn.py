"""PyTorch with cuDNN at its best: the peer on a GPU."""

import operator
import statistics
from collections.abc import Callable

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.optimization import fuse as fold_batch_norms

from bench.networks import batch_norms


class FusedConv(nn.Module):
    """Convolution, bias, an optional residual and ReLU, in one call of cuDNN."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        conv = self.conv
        assert not isinstance(conv.padding, str)
        rest = (conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups)
        if residual is None:
            return torch.cudnn_convolution_relu(x, conv.weight, *rest)
        return torch.cudnn_convolution_add_relu(x, conv.weight, residual, 1.0, *rest)


def fuse_relus(net: fx.GraphModule) -> fx.GraphModule:
    def layer(node: fx.Node) -> nn.Module | None:
        return net.get_submodule(str(node.target)) if node.op == "call_module" else None

    for relu in [node for node in net.graph.nodes if isinstance(layer(node), nn.ReLU)]:
        source, residuals, replaced = relu.args[0], [], [relu]
        if source.target in (operator.add, operator.iadd):
            replaced.append(source)
            source, *residuals = source.args
        replaced.append(source)
        conv = layer(source)
        if not isinstance(conv, nn.Conv2d) or any(len(node.users) > 1 for node in replaced[1:]):
            continue
        name = f"fused_{relu.name}"
        net.add_submodule(name, FusedConv(conv))
        with net.graph.inserting_before(relu):
            relu.replace_all_uses_with(net.graph.call_module(name, (source.args[0], *residuals)))
        for node in replaced:
            net.graph.erase_node(node)
    net.recompile()
    return net


def fuse(net: nn.Module) -> nn.Module:
    if not batch_norms(net):
        return net
    folded = fold_batch_norms(net)
    assert isinstance(folded, fx.GraphModule)
    return fuse_relus(folded)


def device_ms(work: Callable[[], object], calls: int = 20, rounds: int = 30) -> float:
    """The median over rounds of back-to-back calls, by the GPU's own clock."""
    warm_up = rounds // 6
    start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    times: list[float] = []
    for _ in range(warm_up + rounds):
        start.record()
        for _ in range(calls):
            work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / calls)
    return statistics.median(times[warm_up:])


def half_channels_last(net: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Converts the network in place, and lets cuDNN's own search pick its algorithms."""
    torch.backends.cudnn.benchmark = True
    net.half().cuda()
    x, *rest = (t.cuda().half() if t.is_floating_point() else t.cuda() for t in inputs)
    if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.dim()):
        x = x.contiguous(memory_format=layout)
        for weight in net.parameters():
            if weight.dim() == x.dim():
                weight.data = weight.data.to(memory_format=layout)
    return (x, *rest)


@torch.no_grad()
def graph_replay_ms(net: nn.Module, x: Tensor) -> float:
    (x,) = half_channels_last(net, (x,))
    for _ in range(3):
        net(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        net(x)
    return device_ms(graph.replay)


def pinned_copy_ms(size: int) -> float:
    source = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    destination = torch.empty_like(source, device="cuda")
    return device_ms(lambda: destination.copy_(source, non_blocking=True))
