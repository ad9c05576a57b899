"""Ops from a user's library: the example against PyTorch, and the rest against tiny.py's trainer."""

import json
import shutil
import subprocess
from pathlib import Path

import check
import numpy as np
import onnx
import pytest
import stand_in
from harness import ROOT, attempt, swingle, train
from onnx import TensorProto, helper, numpy_helper
from stand_in import CPU, GPU
from tiny import Job, Network

EXAMPLE = ROOT / "examples" / "custom_op"
PIPELINE = ("parallel.strategy=pipeline", "parallel.micro_batches=2")


def build(source, library):
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    return library


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "custom op")
    build(folder / "snake.c", folder / "libsnake.so")
    return folder / "job.yaml"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(Path(__file__).with_name("custom_ops.c"), tmp_path_factory.mktemp("ops") / "libops.so")


def assert_equals_pytorch(run):
    assert max(check.errors(EXAMPLE, run.folder).values()) <= 1


@pytest.mark.parametrize(
    ("ranks", "overrides"),
    [
        (None, ()),
        (None, ("fusion.opt_level=0",)),
        (None, ("fusion.opt_level=3", "recompute.peak_threshold=1", "parallel.micro_batches=3")),
        (3, ("parallel.shares=[3, 0, 1]",)),
        (3, ("parallel.strategy=auto",)),
        (2, PIPELINE),
    ],
)
def test_the_example_trains_to_pytorchs_answer(example, tmp_path, ranks, overrides):
    assert_equals_pytorch(train(example, tmp_path, *overrides, ranks=ranks))


@pytest.mark.parametrize("on", [(GPU,), (GPU, CPU)])
def test_an_op_with_no_cuda_version_runs_on_the_host(example, tmp_path, on):
    assert_equals_pytorch(stand_in.train(example, tmp_path, on=on))


def test_kernels_compile_ahead_of_time_around_an_op(example, tmp_path):
    swingle("compile", example, "--target", "sm_90", f"fusion.repository_path={tmp_path}").assert_done()
    assert list(tmp_path.rglob("*.ptx"))


def custom(op, outputs=("m",), **attributes):
    return helper.make_node(op, ["h"], outputs, "/mine", domain="com.example", **attributes)


def naming(library, name="Mine", **entry):
    return f"model.custom_ops={json.dumps({name: {'library': str(library)} | entry})}"


def edit_graph(job_file, *nodes, declared=()):
    """Adds nodes after the custom one."""
    model = onnx.load(str(job_file.with_name("model.onnx")))
    for node in reversed(nodes):
        model.graph.node.insert(2, node)
    model.graph.value_info.extend(declared)
    onnx.save(model, str(job_file.with_name("model.onnx")))
    return job_file


SQUASH = Job(Network(custom("Mine", mode="soft", alpha=0.5), lambda _, h: np.tanh(h / 2)))
PAIR = Job(Network(custom("Mine", ["squares", "sums"]), lambda _, h: h * h - h.sum(1, keepdims=True)))
FLIP = Job(Network(custom("Mine"), lambda _, h: h[::-1]))
COPY = Job(Network(custom("Mine"), lambda _, h: h))
SUBTRACT = helper.make_node("Sub", ["squares", "sums"], ["m"])
SUMS = helper.make_tensor_value_info("sums", TensorProto.FLOAT, ["batch", 1])


def test_attributes_follow_the_inputs(library, tmp_path):
    entry = {"function": "squash", "gradient": "squash_gradient", "attributes": ["alpha", "mode"]}
    run = train(SQUASH.save(tmp_path), tmp_path / "run", naming(library, "com.example.Mine", **entry))
    run.assert_gives(*SQUASH.reference())


def test_several_outputs_with_the_jobs_shapes(library, tmp_path):
    job = edit_graph(PAIR.save(tmp_path), SUBTRACT)
    outputs = [{"like": 0}, {"shape": ["same", 1]}]
    named = naming(library, function="pair", gradient="pair_gradient", batched=0, outputs=outputs)
    reference = PAIR.reference()
    first = train(job, tmp_path / "three", named, ranks=3)
    first.assert_gives(*reference)
    stand_in.train(job, tmp_path / "gpu", named).assert_gives(*reference)
    train(first.folder / "job.yaml", tmp_path / "again", *PIPELINE, ranks=2).assert_gives(*reference)


def test_several_outputs_with_the_files_shapes(library, tmp_path):
    job = edit_graph(PAIR.save(tmp_path), SUBTRACT, declared=[SUMS])
    run = train(job, tmp_path / "run", naming(library, function="pair", gradient="pair_gradient"))
    run.assert_gives(*PAIR.reference())


def add_function(job_file, name, nodes, attributes=(), declared=()):
    """Defines com.example.NAME, from h to m."""
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    function = helper.make_function("com.example", name, ["h"], ["m"], nodes, opsets, attributes)
    for info in declared:  # as bytes, since Debian's onnx lacks field 12, value_info
        function.MergeFromString(bytes([12 << 3 | 2, info.ByteSize()]) + info.SerializeToString())
    model = onnx.load(str(job_file.with_name("model.onnx")))
    model.functions.append(function)
    onnx.save(model, str(job_file.with_name("model.onnx")))
    return job_file


@pytest.mark.parametrize("name", ["Mine", "com.example.Mine"])
def test_an_op_comes_before_a_function_of_its_name(library, tmp_path, name):
    job = add_function(FLIP.save(tmp_path), "Mine", [helper.make_node("Identity", ["h"], ["m"])])
    train(job, tmp_path / "function").assert_gives(*COPY.reference())
    named = naming(library, name, function="flip", gradient="flip")
    train(job, tmp_path / "op", named).assert_gives(*FLIP.reference())


def test_an_op_in_a_function_gets_the_calls_attributes(library, tmp_path):
    inner = custom("Mine", mode="soft")
    inner.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    job = Job(Network(custom("Outer", slope=0.5), SQUASH.network.function))
    file = add_function(job.save(tmp_path), "Outer", [inner], attributes=["slope"])
    entry = {"function": "squash", "gradient": "squash_gradient", "attributes": ["alpha", "mode"]}
    train(file, tmp_path / "run", naming(library, **entry)).assert_gives(*job.reference())


def test_an_op_in_a_function_has_the_functions_shapes(library, tmp_path):
    job = Job(Network(custom("Outer"), PAIR.network.function))
    file = add_function(job.save(tmp_path), "Outer", [PAIR.network.middle, SUBTRACT], declared=[SUMS])
    run = train(file, tmp_path / "run", naming(library, function="pair", gradient="pair_gradient"))
    run.assert_gives(*job.reference())


def test_an_op_in_a_branch_has_the_branchs_shapes(library, tmp_path):
    result = [helper.make_tensor_value_info("m", TensorProto.FLOAT, None)]
    branch = helper.make_graph([PAIR.network.middle, SUBTRACT], "branch", [], result, value_info=[SUMS])
    always = helper.make_node("Constant", [], ["on"], value=numpy_helper.from_array(np.array(True)))
    job = Job(Network(always, PAIR.network.function))
    choice = helper.make_node("If", ["on"], ["m"], then_branch=branch, else_branch=branch)
    named = naming(library, function="pair", gradient="pair_gradient")
    train(edit_graph(job.save(tmp_path), choice), tmp_path / "run", named).assert_gives(*job.reference())


def test_an_integer_output_needs_no_gradient(library, tmp_path):
    job = Job(Network(custom("Mine", ["top"]), lambda _, h: h - h.max(1, keepdims=True)))
    nodes = [helper.make_node("GatherElements", ["h", "top"], ["most"], axis=1)]
    file = edit_graph(job.save(tmp_path), *nodes, helper.make_node("Sub", ["h", "most"], ["m"]))
    named = naming(library, function="top", batched=[0], outputs={"shape": ["same", 1], "dtype": "int64"})
    train(file, tmp_path / "run", named, ranks=2).assert_gives(*job.reference())


def test_an_op_that_is_not_batched_sees_the_whole_batch(library, tmp_path):
    job, named = FLIP.save(tmp_path), naming(library, function="flip", gradient="flip")
    run = train(job, tmp_path / "run", named, "parallel.strategy=auto", ranks=2)
    run.assert_gives(*FLIP.reference())
    attempt(job, tmp_path / "split", named, ranks=2).result.assert_failed(2, "/mine", "Mine.batched")


def test_a_cuda_version_gets_the_devices_pointers_and_stream(library, tmp_path):
    cuda = {"function": "copy_on_gpu", "gradient": "copy_on_gpu"}
    named = naming(library, function="flip", gradient="flip", cuda=cuda)  # which would give another answer
    stand_in.train(COPY.save(tmp_path), tmp_path / "run", named).assert_gives(*COPY.reference())


def test_a_cpu_needs_no_cuda_library(library, tmp_path):
    named = naming(
        library, function="picky", gradient="picky", cuda={"library": "absent.so", "function": "f"}
    )
    job = COPY.save(tmp_path)
    train(job, tmp_path / "cpu", named).assert_gives(*COPY.reference())
    stand_in.attempt(job, tmp_path / "gpu", named).result.assert_failed(2, "Mine.cuda", "absent.so")


def test_a_refusal_in_a_rehearsal_does_not_count(library, tmp_path):
    named = naming(library, function="picky", gradient="picky", batched=[0])
    swingle("plan", COPY.save(tmp_path), named).assert_done()


@pytest.mark.parametrize("role", ["function", "gradient"])
def test_a_nonzero_return_stops_the_run(library, tmp_path, role):
    named = naming(library, **{"function": "flip", "gradient": "flip", role: "short_batches_fail"})
    run = attempt(FLIP.save(tmp_path), tmp_path / "run", named)
    run.result.assert_failed(1, "step 3", "'/mine'", "short_batches_fail", "returned 42")
    assert len(run.losses) == 2


def test_a_failure_on_one_rank_ends_the_job(library, tmp_path):
    named = naming(library, function="short_batches_fail", gradient="flip", batched=[0])
    run = attempt(
        FLIP.save(tmp_path), tmp_path / "run", named, "train.batch=9", "parallel.shares=[7, 2]", ranks=2
    )
    run.result.assert_failed(1, "'/mine'", "returned 42")


def test_a_model_file_cannot_name_a_library(library, tmp_path):
    job = Job(Network(custom("Mine", library=str(library), function="flip"))).save(tmp_path)
    attempt(job, tmp_path / "run").result.assert_failed(2, "unsupported op", "Mine", "model.custom_ops")


@pytest.mark.parametrize(
    ("entry", "texts"),
    [
        ({}, ["Mine.function is missing"]),
        ({"function": "flip", "library": "nowhere.so"}, ["model.custom_ops.Mine", "nowhere.so"]),
        ({"function": "tanhf"}, ["no function 'tanhf'"]),
        ({"function": "flip", "gradeint": "flip"}, ["did you mean 'model.custom_ops.Mine.gradient'"]),
        ({"function": "flip"}, ["'/mine'", "no gradient", "model.frozen"]),
        ({"function": "flip", "batched": True}, ["batched", "counted from 0"]),
        ({"function": "flip", "batched": [1]}, ["'/mine'", "has 1 inputs"]),
        ({"function": "flip", "attributes": ["alpha"]}, ["no attribute 'alpha'"]),
        ({"function": "flip", "outputs": [{}, {}]}, ["has 1 outputs", "describes 2"]),
        ({"function": "flip", "outputs": [{"like": 2}]}, ["like input 2"]),
        ({"function": "flip", "outputs": [{"shape": [3, 4]}], "batched": [0]}, ["share their first axis"]),
        ({"function": "flip", "outputs": [{"shape": [1, 1, "same"]}]}, ["axis 2 of output 0"]),
        ({"function": "flip", "outputs": [{"dtype": "float64"}]}, ["expected float32"]),
    ],
)
def test_a_bad_entry_is_refused(library, tmp_path, entry, texts):
    named = f"model.custom_ops.Mine={json.dumps({'library': str(library)} | entry)}"
    attempt(FLIP.save(tmp_path), tmp_path / "run", named).result.assert_failed(2, *texts)


def test_nothing_is_passed_over(library, tmp_path):
    named = naming(library, function="squash", attributes=["alpha"])
    attempt(SQUASH.save(tmp_path), tmp_path / "run", named).result.assert_failed(2, "attribute 'mode'")
    attempt(Job().save(tmp_path), tmp_path / "run", named).result.assert_failed(2, "no node is a 'Mine'")


def test_frozen_weights_before_an_op_need_no_gradient(library, tmp_path):
    run = train(
        FLIP.save(tmp_path), tmp_path / "run", naming(library, function="flip"), "model.frozen=[first]"
    )
    assert run.losses[0] == pytest.approx(FLIP.reference()[0][0], rel=1e-5)
