"""Trains a model with TRL's GRPO on rollouts from real sandboxes. docs/training.md has the steps.

vLLM serves the policy, and reloads each step's weights from a folder that both can read.
"""

import argparse
import json
import os
import tempfile
import urllib.request
from pathlib import Path

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import sweepyard

HERE = Path(__file__).parent
# With anything else, vLLM would sample from another distribution than the one that TRL trains.
SAMPLING = {"temperature": 1, "top_p": 1, "top_k": -1, "repetition_penalty": 1}


def post(url: str, body: dict) -> bytes:
    headers = {"Content-Type": "application/json"}
    with urllib.request.urlopen(
        urllib.request.Request(url, json.dumps(body).encode(), headers)
    ) as reply:
        return reply.read()


def publish_weights(trainer: GRPOTrainer, server: str) -> None:
    with tempfile.TemporaryDirectory(dir=trainer.args.output_dir) as folder:
        trainer.model.save_pretrained(folder)
        reload = {"method": "reload_weights", "kwargs": {"weights_path": os.path.abspath(folder)}}
        post(f"{server}/collective_rpc", reload)
    if not json.loads(post(f"{server}/reset_prefix_cache", {}))["success"]:
        raise RuntimeError("vLLM still holds what the last weights computed. Is it serving others?")


def as_row(rollout: sweepyard.Rollout, padding: int) -> dict:
    """TRL takes one sequence for each rollout, so this gives the one with most to learn from."""
    sequence = max(rollout.sequences, key=lambda each: sum(each.loss_mask), default=None)
    if sequence is None:
        sequence = sweepyard.TokenSequence([padding], [padding], [0], [0.0], [], "main", None)
    # TRL leaves a reward of None out of its group's mean.
    scored = rollout.reward is not None
    return {
        "prompt_ids": sequence.prompt_ids,
        "completion_ids": sequence.completion_ids,
        "logprobs": sequence.logprobs,
        "env_mask": [sampled * scored for sampled in sequence.loss_mask],
        "trial_reward": rollout.reward,
    }


def sandbox_reward(trial_reward: list[float | None], **_) -> list[float | None]:
    return trial_reward


def train(pool: sweepyard.RolloutPool, options: argparse.Namespace) -> None:
    def roll_out(prompts: list[str], trainer: GRPOTrainer) -> dict[str, list]:
        publish_weights(trainer, options.server)
        # Each prompt is a task's name, and TRL has already repeated it for its group.
        tasks, step = dict.fromkeys(prompts), trainer.state.global_step
        batch = pool.submit(tasks, group_size=options.group_size, policy_version=step)
        batch.cancel(after=options.patience)
        groups = {group.task: iter(group.rollouts) for group in batch.groups()}
        padding = trainer.processing_class.eos_token_id
        rows = [as_row(next(groups[task]), padding) for task in prompts]
        print(f"{batch.name}: rewards {[row['trial_reward'] for row in rows]}")
        return {key: [row[key] for row in rows] for key in rows[0]}

    config = GRPOConfig(
        output_dir=options.output,
        max_steps=options.steps,
        num_generations=options.group_size,
        per_device_train_batch_size=options.group_size,
        gradient_accumulation_steps=options.tasks_per_step,
        learning_rate=1e-5,
        logging_steps=1,
        bf16=False,
        report_to="none",
    )
    trainer = GRPOTrainer(
        model=options.model,
        args=config,
        train_dataset=Dataset.from_dict({"prompt": pool.tasks}),
        reward_funcs=sandbox_reward,
        rollout_func=roll_out,
    )
    trainer.train()
    trainer.save_model()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--server", default="http://127.0.0.1:8000", help="vLLM, less /v1.")
    parser.add_argument("--harness", default=HERE / "think-then-answer")
    parser.add_argument("--tasks", default=HERE / "sums")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--tasks-per-step", type=int, default=2)
    parser.add_argument("--group-size", type=int, default=4)
    parser.add_argument("--max-tokens", type=int, default=32, help="For each reply.")
    parser.add_argument("--patience", type=float, default=600, help="Seconds for each batch.")
    parser.add_argument("--output", default="trained")
    options = parser.parse_args()

    os.environ["OPENAI_BASE_URL"] = f"{options.server}/v1"
    os.environ["OPENAI_API_KEY"] = "EMPTY"
    params = SAMPLING | {"max_tokens": options.max_tokens}
    model = {"use": f"openai/{options.model}", "params": params}
    with sweepyard.rollout_pool(
        name="grpo", harnesses=options.harness, models=model, tasks=options.tasks
    ) as pool:
        train(pool, options)


if __name__ == "__main__":
    main()
