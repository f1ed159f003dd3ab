"""LoRA (Hu et al. 2022) on a pretrained language model, with a speaker of Shakespeare to each device.

Only the adapters train, so only they are sent. The text is that of shakespeare.py.

    pip install transformers peft datasets
    python python/examples/lora.py input.txt
"""

import argparse
from pathlib import Path

from datasets import Dataset
from peft import LoraConfig, get_peft_model
from shakespeare import roles
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

import edgetwin

NAME = "distilbert/distilgpt2"
LENGTH = 48


def adapted() -> nn.Module:
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    adapters = LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=32, fan_in_fan_out=True)
    return get_peft_model(AutoModelForCausalLM.from_pretrained(NAME), adapters)


def pair(tokens: list[int]) -> tuple[Dataset, Dataset]:
    """A role's last two rows are its test. The model shifts the labels by itself."""
    rows = [tokens[first : first + LENGTH] for first in range(0, len(tokens) - LENGTH, LENGTH)]
    train = Dataset.from_dict({"input_ids": rows[:-2], "labels": rows[:-2]})
    return train, Dataset.from_dict({"input_ids": rows[-2:], "labels": rows[-2:]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plays", type=Path)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--speakers", type=int, default=12)
    options = parser.parse_args()
    texts = roles(options.plays)[: options.speakers]
    tokens = AutoTokenizer.from_pretrained(NAME)(texts, verbose=False)["input_ids"]
    scenario = {
        "stop": {"rounds": options.rounds},
        "model": {"save_frozen": False},
        "training": {"steps": 3, "batch": 2, "optimiser": "adam", "learning_rate": 0.002},
        "federation": {"participants": 2, "evaluate_every": 2},
    }
    result = edgetwin.run(scenario, model=adapted, data=list(map(pair, tokens)))
    print(result.rounds[["round", "time_s", "uplink_bytes", "loss"]])
    adapted().load_state_dict(result.state_dict(), strict=False)
