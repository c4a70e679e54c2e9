"""The backward pass of fake CUDA tensors. torch's engine needs a real device, so this walks the graph in its place."""

from graphlib import TopologicalSorter

import torch
from torch.autograd.graph import get_gradient_edge


@torch.no_grad()
def gradients_of(loss, tensors):
    """`torch.autograd.grad`, by the operators that the engine would run."""
    edges = [(edge.node, edge.output_nr) for edge in map(get_gradient_edge, tensors)]
    last_nodes = {node for node, _ in edges}
    received = {(loss.grad_fn, 0): torch.ones_like(loss)}
    for node in _users_first(loss.grad_fn):
        if node in last_nodes or not node.next_functions:
            continue
        given = [received.pop((node, output), None) for output in range(len(node._input_metadata))]
        for gradient, (earlier, output) in zip(_call(node, given), node.next_functions, strict=True):
            if earlier and gradient is not None:
                wanted = earlier._input_metadata[output]
                gradient = gradient.sum_to_size(wanted.shape).to(wanted.dtype)
                if (earlier, output) in received:
                    gradient = gradient + received[earlier, output]
                received[earlier, output] = gradient
    return tuple(received.get(edge) for edge in edges)


def backward(loss):
    weights = [node.variable for node in _users_first(loss.grad_fn) if hasattr(node, "variable")]
    for weight, gradient in zip(weights, gradients_of(loss, weights), strict=True):
        weight.grad = None if gradient is None else gradient.contiguous()


def _users_first(last):
    users = {last: []}
    unvisited = [last]
    while unvisited:
        node = unvisited.pop()
        for earlier, _ in node.next_functions:
            if earlier and earlier not in users:
                unvisited.append(earlier)
            if earlier:
                users.setdefault(earlier, []).append(node)
    return TopologicalSorter(users).static_order()


def _call(node, gradients):
    """One gradient, or None, for each of the node's `next_functions`."""
    if all(gradient is None for gradient in gradients):
        return [None] * len(node.next_functions)
    is_python = isinstance(node, torch.autograd.function.BackwardCFunction)
    results = node.apply(*gradients) if is_python else node(*gradients)
    return results if isinstance(results, tuple | list) else [results]
