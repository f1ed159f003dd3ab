"""An LSTM that predicts the next letter of Shakespeare, with a speaker to each device.

The task and the model follow McMahan et al. 2017. The text has each speech under its speaker's
name, as in data/tinyshakespeare/input.txt of github.com/karpathy/char-rnn.

    python python/examples/shakespeare.py input.txt
"""

import argparse
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

import edgetwin

LETTERS = 128
LENGTH = 80
Rows = tuple[Tensor, Tensor]


class NextLetter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(LETTERS, 8)
        self.lstm = nn.LSTM(8, 256, num_layers=2, batch_first=True)
        self.output = nn.Linear(256, LETTERS)

    def forward(self, letters: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(letters))
        scores: Tensor = self.output(states)
        return scores


def roles(plays: Path) -> list[str]:
    """All the lines of each speaker who has at least 2,000 letters of them."""
    lines: dict[str, str] = defaultdict(str)
    for speech in plays.read_text().split("\n\n"):
        speaker, _, words = speech.strip().partition(":\n")
        lines[speaker] += words + "\n"
    return [text for text in lines.values() if len(text) >= 2000]


def pair(text: str) -> tuple[Rows, Rows]:
    """The first nine tenths of a role to train on, and the rest to test on."""
    letters = torch.tensor(list(text.encode("ascii", "replace")))
    rows = letters.unfold(0, LENGTH + 1, LENGTH)
    train, test = rows.tensor_split([len(rows) * 9 // 10])
    return (train[:, :-1], train[:, 1:]), (test[:, :-1], test[:, 1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plays", type=Path)
    parser.add_argument("--rounds", type=int, default=40)
    options = parser.parse_args()
    scenario = {
        "stop": {"rounds": options.rounds},
        "training": {"batch": 10, "optimiser": "adam", "learning_rate": 0.005},
        "federation": {"participants": 10, "evaluate_every": 10},
    }
    result = edgetwin.run(scenario, model=NextLetter, data=list(map(pair, roles(options.plays))))
    print(result.rounds[["round", "time_s", "accuracy", "loss"]])
    print(result.devices[["samples", "accuracy"]].describe())
