"""A plain digit classifier and its Bayesian version, on test digits, perturbed digits and non-digits.

python examples/nn_digits.py [PICTURE]

The 8 x 8 digits ship with scikit-learn (Alpaydin and Kaynak, UCI Machine Learning Repository).
"""

import sys

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

from priorly.nn import fgsm, laplace, reliability, unfamiliar_auroc
from priorly.plots.canvas import BLUE, ORANGE, panels, save_figure
from priorly.plots.reliability import draw_reliability

torch.manual_seed(0)
pixels, labels = load_digits(return_X_y=True)
images, labels = torch.tensor(pixels / 16).float(), torch.tensor(labels)
x, y, test_x, test_y = images[:1000], labels[:1000], images[1000:], labels[1000:]

plain = nn.Sequential(nn.Linear(64, 100), nn.ReLU(), nn.Linear(100, 10))
optimiser = torch.optim.Adam(plain.parameters(), lr=0.01)
for _ in range(300):
    optimiser.zero_grad()
    nn.functional.cross_entropy(plain(x), y).backward()
    optimiser.step()

posterior = laplace(plain, (x, y), likelihood="categorical")

inputs = {
    "test digits": test_x,
    "perturbed (FGSM 0.1)": fgsm(plain, test_x, test_y, 0.1, bounds=(0, 1)),
    "shuffled pixels": test_x.gather(1, torch.rand(test_x.shape).argsort(1)),
}
predictions = {
    "plain": {kind: plain(rows).softmax(1).detach().numpy() for kind, rows in inputs.items()},
    "Bayesian": {kind: posterior.predict(rows).p for kind, rows in inputs.items()},
}

figure, axes = panels(3, 3, width=12, height=2.9)
for column, (kind, rows) in enumerate(inputs.items()):
    strip, histogram = axes[column], axes[3 + column]
    strip.imshow(np.hstack([np.pad(row.reshape(8, 8), 1) for row in rows[:4].numpy()]), cmap="gray_r")
    verdicts = [
        "\n".join(
            f"{name[0].upper()}: {p[kind][row].argmax()} ({p[kind][row].max():.0%})"
            for name, p in predictions.items()
        )
        for row in range(4)
    ]
    strip.set_xticks(4.5 + 10 * np.arange(4), verdicts, fontsize=8)
    strip.set(title=kind, yticks=[])
    strip.grid(False)
    for name, p in predictions.items():
        colour = BLUE if name == "plain" else ORANGE
        histogram.hist(
            p[kind].max(1), np.linspace(0, 1, 21), alpha=0.6, color=colour, label=f"{name[0].upper()}: {name}"
        )
    histogram.set(xlabel="confidence", ylabel="images")
    histogram.legend(frameon=False, loc="upper center")
for panel, kind in zip(axes[6:8], inputs, strict=False):
    draw_reliability(panel, {name: reliability(p[kind], test_y) for name, p in predictions.items()})

auroc = {name: unfamiliar_auroc(p["test digits"], p["shuffled pixels"]) for name, p in predictions.items()}
axes[8].bar_label(axes[8].bar(list(auroc), list(auroc.values()), color=[BLUE, ORANGE]), fmt="%.2f")
axes[8].set(ylabel="AUROC against test digits", ylim=(0.5, 1.05))
save_figure(figure, sys.argv[1] if len(sys.argv) > 1 else "digits.png")

for name, p in predictions.items():
    clean, perturbed, _ = p.values()
    wrong = perturbed.argmax(1) != test_y.numpy()
    print(
        f"{name:<9} accuracy {np.mean(clean.argmax(1) == test_y.numpy()):.3f}; "
        f"perturbed {1 - wrong.mean():.3f}, with confidence {perturbed[wrong].max(1).mean():.2f} when wrong; "
        f"AUROC {auroc[name]:.2f}"
    )
