"""Exports without optimizing, and then writes into the file what the exporter leaves out."""

import os
import warnings
from pathlib import Path

import onnx_ir as ir
import torch
from torch import nn

from ._trace import Call, Example, ready_to_trace, running_norms

MARK = "pkg.torch.export.graph_signature.InputSpec"


def export(
    model: nn.Module, example: Example, path: str | os.PathLike[str], *, output: str | int | None = None
) -> None:
    """Writes an ONNX file that Swingle trains as PyTorch trains `model.train()`. The model stays as it is.

    `example` is what the model is called with: a tensor, a sequence of arguments, or a mapping of keyword
    arguments, such as a tokenizer gives. Its tensors become the file's inputs, under the arguments' names.
    Their axis 0 is the batch, and their other extents are fixed.

    `output` is the key or index of the result to train on. The default is the first: for a Hugging Face model
    the logits, or the loss if the example has labels. A large model's weights go to a second file, PATH.data.
    """
    call = Call(model, example, output)
    check_norms(model)
    with ready_to_trace(model), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Exporting a model while it is in training mode")
        trained = call.trained_parameters()
        try:
            program = trace(call, "batch")
        except torch.onnx.OnnxExporterError:
            # The exporter may fail on a named axis that the model fixes. An automatic one shows that.
            check_batch(trace(call, torch.export.Dim.AUTO))
            raise
    graph = program.model.graph
    check_batch(program)
    check_mutations(program.exported_program)
    name_weights(graph, model)
    mark_weights(graph, model, trained)
    switch_to_training(graph)
    drop_stale_notes(graph)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    program.save(path)


def trace(call: Call, batch_axis: object) -> torch.onnx.ONNXProgram:
    return torch.onnx.export(
        call,
        (tuple(call.example.values()),),
        input_names=list(call.example),
        output_names=[call.output if isinstance(call.output, str) else "output"],
        dynamic_shapes=(tuple({0: batch_axis} for _ in call.example),),
        dynamo=True,
        optimize=False,
        verbose=False,
    )


def check_norms(model: nn.Module) -> None:
    for name, norm in running_norms(model).items():
        if norm.momentum is None:
            raise ValueError(f"ONNX has no cumulative batch norm; give '{name}' a momentum")


def check_batch(program: torch.onnx.ONNXProgram) -> None:
    """A fixed extent is a number, or a symbol whose range holds only one."""
    ranges = program.exported_program.range_constraints
    fixed = {str(symbol) for symbol, bounds in ranges.items() if bounds.lower == bounds.upper}
    for value in program.model.graph.inputs:
        if isinstance(value.shape[0], int) or str(value.shape[0]) in fixed:
            raise ValueError(
                f"the model fixes the batch size of '{value.name}'; "
                "in forward(), write x.shape[0] in place of len(x), int(...) or a number"
            )


def check_mutations(program: torch.export.ExportedProgram) -> None:
    for name in program.graph_signature.buffers_to_mutate.values():
        raise ValueError(
            f"forward() updates the buffer '{name.removeprefix(Call.PREFIX)}', which ONNX cannot express; "
            "remove that update from the model"
        )


def name_weights(graph: ir.Graph, model: nn.Module) -> None:
    """As in state_dict. A tied weight gets the first of its names, which is the one that checkpoints keep."""
    names, first = {}, dict[int, str]()
    for named in (model.named_parameters, model.named_buffers):
        for name, tensor in named(remove_duplicate=False):
            names[Call.PREFIX + name] = first.setdefault(id(tensor), name)
    values = list(graph.initializers.values())
    graph.initializers.clear()
    for value in values:
        value.name = names.get(value.name, value.name)
    taken = {value.name for value in values}
    for value in (value for node in graph for value in node.outputs):
        while value.name in taken:  # a top-level parameter may have an op's name
            value.name += "_"
    for value in values:
        graph.initializers.add(value)


def mark_weights(graph: ir.Graph, model: nn.Module, trained: set[int]) -> None:
    """A parameter that gets no gradient becomes a buffer. An unused one too, so that a run saves them all."""
    for name, parameter in model.named_parameters():
        if name not in graph.initializers:
            tensor = ir.tensor(parameter.detach().cpu(), name=name)
            kind = ir.TensorType(tensor.dtype)
            graph.initializers.add(ir.Value(name=name, type=kind, shape=tensor.shape, const_value=tensor))
        if id(parameter) not in trained:
            graph.initializers[name].metadata_props.update(
                {f"{MARK}.kind": "BUFFER", f"{MARK}.persistent": "True"}
            )


def switch_to_training(graph: ir.Graph) -> None:
    """Turns on batch norm, and the dropout inside attention, which the exporter leaves without a switch."""
    for node in list(graph):
        if node.op_type == "BatchNormalization" and node.inputs[3].is_initializer():
            node.attributes["training_mode"] = ir.AttrInt64("training_mode", 1)
            node.resize_outputs(3)
            for value, statistic in zip(node.outputs[1:], ("mean", "variance"), strict=True):
                value.name = f"{node.outputs[0].name}.{statistic}"
        elif node.op_type == "Dropout" and len(node.inputs) == 2:
            switch = ir.node("Constant", [], {"value": ir.tensor(torch.tensor(True))}, name=f"{node.name}.on")
            switch.outputs[0].name = f"{node.outputs[0].name}.on"
            graph.insert_before(node, switch)
            node.resize_inputs(3)
            node.replace_input_with(2, switch.outputs[0])


def drop_stale_notes(graph: ir.Graph) -> None:
    """The signature has the old names, and stack traces have this machine's paths."""
    graph.metadata_props.clear()
    for node in graph:
        node.metadata_props.pop("pkg.torch.onnx.stack_trace", None)
