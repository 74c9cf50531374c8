# /// script
# dependencies = ["torch", "transformers"]
# ///
"""Recomputes exported log-probabilities with transformers, and exits 1 if any is off.

uv run examples/check_rollouts.py out/rollouts.jsonl HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM


@torch.inference_mode()
def largest_error(model, line: dict) -> float:
    ids, length = line["prompt_ids"] + line["completion_ids"], len(line["completion_ids"])
    logits = model(torch.tensor([ids[:-1]]), logits_to_keep=length).logits[0]
    found = logits.log_softmax(-1)[torch.arange(length), line["completion_ids"]]
    errors = (found - torch.tensor(line["logprobs"])).abs() * torch.tensor(line["loss_mask"])
    return errors.max().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rollouts", type=Path)
    parser.add_argument("model", help="The weights that were served, by name or folder.")
    parser.add_argument("--tolerance", type=float, default=1e-3)
    options = parser.parse_args()
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    errors = []
    with options.rollouts.open(encoding="utf-8") as lines:
        for line in map(json.loads, lines):
            errors.append(largest_error(model, line))
            sampled = sum(line["loss_mask"])
            print(f"{line['trial']} #{line['sequence']}: {sampled} tokens, off by {errors[-1]:.1e}")
    sys.exit(not errors or not all(error <= options.tolerance for error in errors))


if __name__ == "__main__":
    main()
