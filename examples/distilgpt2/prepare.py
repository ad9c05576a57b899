"""Exports distilgpt2 and tokenises a text for job.yaml: prepare.py TEXT_FILE"""

import argparse
from pathlib import Path

import numpy as np
import swingle
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
LENGTH = 64  # as data.length in job.yaml
HELD_OUT = 32 * LENGTH + 1  # tokens, from the middle of the text
FILES = Path(__file__).parent / "runs" / "inputs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    text = parser.parse_args().text.read_text(encoding="utf-8")
    tokens = np.array(AutoTokenizer.from_pretrained(MODEL)(text, verbose=False).input_ids)
    if len(tokens) < 3 * HELD_OUT:
        parser.error(f"the text has {len(tokens)} tokens, expected at least {3 * HELD_OUT}")
    before, held_out, after = np.split(tokens, [len(tokens) // 2, len(tokens) // 2 + HELD_OUT])

    example = {"input_ids": torch.tensor(tokens[None, :LENGTH])}
    swingle.export(AutoModelForCausalLM.from_pretrained(MODEL), example, FILES / "model.onnx")
    np.save(FILES / "train.npy", np.concatenate([before, after]))
    np.save(FILES / "held_out.npy", held_out)


if __name__ == "__main__":
    main()
