"""Data from Python, of each kind."""

import contextlib
import sys
import time

import modules
import numpy as np
import psutil
import pytest
import torch
from modules import scenario
from torch import nn
from torch.utils.data import Dataset, Subset, TensorDataset

import edgetwin
from edgetwin._rows import IGNORED, rows_of

SKEWED = {"data.partition": {"classes": 2}}


class OneByOne(Dataset):
    def __init__(self, inputs, labels, noise=0.0):
        self.inputs = inputs
        self.labels = labels
        self.noise = noise

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        return self.inputs[row] + self.noise * torch.randn(6), int(self.labels[row])


def hugging_face(inputs, labels):
    datasets = pytest.importorskip("datasets")
    columns = {"x": inputs.tolist(), "label": labels.tolist(), "text": ["words"] * len(labels)}
    return datasets.Dataset.from_dict(columns)


KINDS = [
    lambda inputs, labels: (inputs.double().numpy(), labels.numpy().astype(np.uint8)),
    lambda inputs, labels: {"x": inputs, "y": labels},
    TensorDataset,
    OneByOne,
    lambda inputs, labels: Subset(TensorDataset(inputs, labels), range(len(labels))),
    hugging_face,
]


def test_every_kind_of_data_set_gives_the_run_that_a_file_of_the_same_rows_does():
    (train_x, train_y), (test_x, test_y) = modules.clouds()
    np.savez("clouds.npz", x_train=train_x, y_train=train_y, x_test=test_x, y_test=test_y)
    from_file = {"data.source": "clouds.npz", "data.scaling": "none"}
    expected = edgetwin.run(scenario(), SKEWED | from_file).weights()
    for kind in KINDS:
        data = tuple(kind(*rows) for rows in modules.clouds())
        weights = edgetwin.run(scenario(), SKEWED, data=data).weights()
        assert all(np.array_equal(weights[name], expected[name]) for name in expected)


def test_workers_read_a_data_set_as_they_read_its_arrays():
    arrays, items = (
        edgetwin.run(scenario(), SKEWED, model=modules.smooth, data=data, threads=1).weights()
        for data in (modules.clouds(), tuple(OneByOne(*rows) for rows in modules.clouds()))
    )
    assert all(np.array_equal(items[name], arrays[name]) for name in arrays)


def augmented():
    train, test = modules.clouds()
    return OneByOne(*train, noise=0.1), OneByOne(*test)


def test_augmentation_keeps_a_module_in_pytorch(command):
    names = [
        f"--set=model.python={modules.__file__}:plain",
        f"--set=data.python={__file__}:augmented",
    ]
    assert "draws each row anew" in command("check", "quickstart", *names).stdout


def test_images_reach_either_engine_with_their_channels_in_place():
    images = torch.randn(40, 2, 3, 3)
    labels = torch.arange(40) % 2
    module = nn.Sequential(nn.Conv2d(2, 2, 2), nn.Flatten(), nn.Linear(8, 2))
    np.savez("images.npz", **{
        f"{field}_{part}": array
        for part in ("train", "test")
        for field, array in (("x", images.permute(0, 2, 3, 1)), ("y", labels))
    })  # fmt: skip
    from_file = {"data.source": "images.npz", "data.scaling": "none"}
    for result in (
        edgetwin.run(scenario(), model=module, data=((images, labels), (images, labels))),
        edgetwin.run(scenario(), from_file, model=module),
        edgetwin.run(scenario(), from_file, model=module, trainer=edgetwin.Trainer, threads=1),
    ):
        module.load_state_dict(result.state_dict())
        loss = nn.functional.cross_entropy(module(images), labels).item()
        assert result.metrics["federation.loss"] == pytest.approx(loss, rel=1e-4)


def test_a_list_of_pairs_sets_the_size_of_the_fleet():
    result = edgetwin.run({"stop": {"rounds": 2}}, data=modules.clouds_on_each_device)
    assert list(result.devices.samples) == [12, 15, 18, 21]
    assert list(result.devices.test_samples) == [6] * 4


def test_short_sequences_are_padded_with_targets_that_are_ignored():
    rows = rows_of([{"tokens": [5, 6, 7], "labels": [6, 7, 8]}, {"tokens": [9], "labels": [1]}])
    batch = rows.take(np.array([1, 0]))
    assert batch["tokens"].tolist() == [[9, 0, 0], [5, 6, 7]]
    assert batch["labels"].tolist() == [[1, IGNORED, IGNORED], [6, 7, 8]]


X, Y = modules.points(12)


@pytest.mark.parametrize(
    ("data", "changes", "cause"),
    [
        ((X, Y), {}, "must be a pair"),
        (((X, Y[:5]), (X, Y)), {}, "same number of rows"),
        (((X[:0], Y[:0]), (X, Y)), {}, "no training rows"),
        (((X, Y), None), {}, "no test rows"),
        (((X, Y), (X[:, :4], Y)), {}, "differ in shape"),
        (((X, Y - 1), (X, Y)), {}, "classes must be from 0"),
        (((X / 0 * 0, Y), (X, Y)), {}, "row 0 holds NaN"),
        (((X, np.array(["a"] * 12)), (X, Y)), {}, "a target must be made of numbers"),
        ([((X, Y), (X, Y))] * 3, {}, "for 3 devices, but there are 4"),
        (((X, Y), (X, Y)), {"data.sample": 5}, "data.python takes their place"),
        (modules.counting(), {}, "set model.python"),
        (modules.counting(), SKEWED, "no single target"),
    ],
)
def test_data_that_cannot_be_used_is_refused(data, changes, cause):
    with pytest.raises(edgetwin.ScenarioError, match=cause):
        edgetwin.run(scenario(), changes, data=data)


def test_a_million_devices_and_their_workers_fit_in_two_gigabytes():
    settings = [
        f"model.python={modules.__file__}:noisy",
        f"data.python={modules.__file__}:clouds",
        "data.samples_per_device=10",
        "devices.count=1000000",
        "federation.participants=50",
        "stop.updates=100",
        "expect=[]",
    ]
    line = [sys.executable, "-m", "edgetwin", "run", "quickstart", "--threads=2"]
    process = psutil.Popen([*line, *(f"--set={setting}" for setting in settings)])
    most = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children()]
            most = max(most, sum(member.memory_info().rss for member in family))
        time.sleep(0.02)
    print(f"{most / 1e6:.0f} MB")
    assert process.returncode == 0
    assert most < 2e9
