"""A model that goes through the helper and Swingle ends where PyTorch's own training leaves it."""

import copy

import numpy as np
import onnx
import pytest
import swingle
import torch
import torch.nn.functional as F
import transformers as hf
import yaml
from harness import train
from safetensors.torch import save_file
from torch import nn

STEPS, SAMPLES = 3, 5


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def write_job(folder, inputs, target, rate=0.01):
    for name, tensor in (inputs | {"target": target}).items():
        np.save(folder / f"{name}.npy", tensor.numpy())
    job = {
        "model": {"file": "model.onnx"},
        "data": {
            "inputs": {name: f"{name}.npy" for name in inputs},
            "target": "target.npy",
            "shuffle": False,
        },
        "loss": "mse",
        "optimizer": {"name": "sgd", "lr": rate, "weight_decay": 0.5},
        "train": {"steps": STEPS, "batch": SAMPLES},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    return folder / "job.yaml"


def assert_trains_as_pytorch(folder, model, example, inputs, predict, **options):
    before, modes = copy.deepcopy(model), [layer.training for layer in model.modules()]
    swingle.export(model, example, folder / "model.onnx", **options)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert [layer.training for layer in model.modules()] == modes

    target = torch.randn_like(predict(copy.deepcopy(model)))
    run = train(write_job(folder, inputs, target), folder / "run", ranks=2)
    swingle.load_weights(model, run.folder)

    optimizer = torch.optim.SGD(before.train().parameters(), 0.01, weight_decay=0.5)
    for found in run.losses:
        optimizer.zero_grad()
        loss = F.mse_loss(predict(before), target)
        loss.backward()
        optimizer.step()
        assert found == pytest.approx(loss.item(), rel=1e-4)
    for name, tensor in before.state_dict().items():
        if tensor.is_floating_point():
            torch.testing.assert_close(model.state_dict()[name], tensor, rtol=1e-4, atol=1e-6, msg=name)
    return run


def gpt2(dropout=0.0, attention=0.0):
    sizes = {"vocab_size": 19, "n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 6}
    config = hf.GPT2Config(**sizes, resid_pdrop=dropout, embd_pdrop=dropout, attn_pdrop=attention)
    return hf.GPT2LMHeadModel(config).eval()


def test_keywords_model_output_and_a_tied_head(tmp_path):
    model, ids = gpt2(), torch.randint(19, (SAMPLES, 6))
    inputs = {"input_ids": ids, "attention_mask": (torch.arange(6) <= torch.arange(SAMPLES)[:, None]).long()}
    example = hf.BatchEncoding({name: tensor[:1] for name, tensor in inputs.items()})
    run = assert_trains_as_pytorch(tmp_path, model, example, inputs, lambda m: m(**inputs).logits)
    assert run.weights.keys() == dict(model.named_parameters()).keys()
    assert model.config.use_cache


def test_an_unused_part_and_padding(tmp_path):
    sizes = {"vocab_size": 7, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.BertConfig(
        **sizes, intermediate_size=8, hidden_dropout_prob=0, attention_probs_dropout_prob=0
    )
    ids = torch.arange(SAMPLES * 4).view(SAMPLES, 4) % 7
    model, inputs = hf.BertModel(config), {"input_ids": ids}
    assert_trains_as_pytorch(
        tmp_path, model, ids, inputs, lambda m: m(ids).last_hidden_state, output="last_hidden_state"
    )


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen, self.blind, self.model = (nn.Linear(3, 3, bias=False) for _ in range(3))
        self.frozen.requires_grad_(False)
        self.norm, self.mul = nn.BatchNorm1d(3, momentum=0.3), nn.Parameter(torch.ones(3))
        self.register_buffer("saved", torch.randn(3))
        self.register_buffer("unsaved", torch.randn(3), persistent=False)

    def forward(self, x, gain, y):
        with torch.no_grad():
            x = self.blind(x)
        x = self.norm(self.model(self.frozen(x))) * self.mul + self.saved * self.unsaved
        return None, x.sum(), x * gain + y


def test_batch_norm_buffers_and_parameters_without_gradients(tmp_path):
    x = torch.randn(SAMPLES, 3)
    inputs = {"x": x, "y": -x}
    assert_trains_as_pytorch(
        tmp_path, Parts().eval(), (x, 2.0, x), inputs, lambda m: m(x, 2.0, -x)[2], output=2
    )


@pytest.mark.parametrize(("dropout", "attention", "losses"), [(0, 0, 1), (0.5, 0, STEPS), (0, 0.5, STEPS)])
def test_dropout_drops(tmp_path, dropout, attention, losses):
    ids = torch.randint(19, (SAMPLES, 6))
    swingle.export(gpt2(dropout, attention), ids, tmp_path / "model.onnx")
    job = write_job(tmp_path, {"input_ids": ids}, torch.randn(SAMPLES, 6, 19), rate=0)
    assert len(set(train(job, tmp_path / "run").losses)) == losses


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.register_buffer("seen", torch.zeros(3))

    def forward(self, x):
        self.seen += x.mean(0)
        return super().forward(x - self.seen)


class Fixed(nn.Linear):
    def forward(self, x):
        return super().forward(x.view(2, 3))


@pytest.mark.parametrize(
    ("model", "example", "options", "words"),
    [
        (Counting(), torch.ones(2, 3), {}, "updates the buffer 'seen'"),
        (Fixed(3, 3), torch.ones(2, 3), {}, "fixes the batch size of 'x'"),
        (nn.BatchNorm1d(3, momentum=None), torch.ones(2, 3), {}, "momentum"),
        (nn.Bilinear(3, 3, 1), (torch.ones(2, 3), torch.ones(3)), {}, r"input2 \[3\]"),
        (nn.Linear(3, 3), torch.ones(2, 3), {"output": "logits"}, "no tensor output 'logits'"),
    ],
)
def test_what_cannot_be_exported_is_refused(tmp_path, model, example, options, words):
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match=words):
        swingle.export(model, example, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ({"weight": (2, 3)}, "lacks 'bias'"),
        ({"weight": (2, 3), "bias": (2,), "extra": (1,)}, "has no 'extra'"),
        ({"weight": (2, 3), "bias": (1,)}, "shapes differ for 'bias'"),
    ],
)
def test_loading_is_strict_and_all_or_nothing(tmp_path, shapes, words):
    model = nn.Linear(3, 2)
    save_file({name: torch.zeros(shape) for name, shape in shapes.items()}, tmp_path / "weights.safetensors")
    with pytest.raises(ValueError, match=words):
        swingle.load_weights(model, tmp_path)
    assert model.weight.count_nonzero() == 6
