"""Loads the trained weights into transformers, and compares its held-out loss with Swingle's."""

import json
import math
import sys

import numpy as np
import swingle
import torch
from prepare import FILES, LENGTH, MODEL
from transformers import AutoModelForCausalLM

RUN = FILES.parent / "job"


def held_out_loss(model: torch.nn.Module) -> float:
    tokens = torch.from_numpy(np.load(FILES / "held_out.npy"))
    with torch.no_grad():
        logits = model.eval()(tokens[:-1].view(-1, LENGTH)).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[1:]).item()


def main() -> None:
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    before = held_out_loss(model)
    swingle.load_weights(model, RUN)
    after = held_out_loss(model)
    reported = json.loads((RUN / "metrics.jsonl").read_text().splitlines()[-1])["eval_loss"]
    print(
        f"held-out loss in transformers: {before:.6f} before, {after:.6f} after; in Swingle: {reported:.6f}"
    )
    if after >= before or not math.isclose(after, reported, rel_tol=1e-4):
        sys.exit("expected the loss to fall, and to equal Swingle's")


if __name__ == "__main__":
    main()
