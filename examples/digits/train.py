"""Trains the quickstart's digit classifier, and writes model.onnx and samples.txt beside this file.

    tools/python examples/digits/train.py

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, CC BY 4.0), in the copy that ships with scikit-learn: 8x8 images with pixels from 0 to 16.
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

HELD_OUT = 300
SAMPLES = 10
EPOCHS = 30


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1)[order]
    labels = torch.tensor(digits.target)[order]

    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(EPOCHS):
        for batch in (HELD_OUT + torch.randperm(len(labels) - HELD_OUT)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()

    classifier = nn.Sequential(model, nn.Softmax(dim=1)).eval()
    correct = classifier(images[:HELD_OUT]).argmax(dim=1) == labels[:HELD_OUT]
    print(f"held-out accuracy: {correct.float().mean():.1%}")

    folder = Path(__file__).parent
    torch.onnx.export(
        classifier,
        (images[:2],),
        folder / "model.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        dynamo=False,  # The default exporter records source paths in the model.
    )
    # One held-out image a line: its label, then its 64 pixels.
    rows = torch.cat([labels[:SAMPLES, None], images[:SAMPLES].flatten(1).long()], dim=1)
    (folder / "samples.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows.tolist()))


if __name__ == "__main__":
    main()
