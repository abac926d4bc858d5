"""Plain and Bayesian digit classifiers: on test digits, on clothes, and on perturbed digits."""

import time

import numpy as np
import torch

from benchmarks.nn import data
from priorly.nn import BayesianClassifier, calibration_error, fgsm, laplace, unfamiliar_auroc


def report(name, model, predict, plain, seconds):
    _, _, x, y = data.digits()
    labels, probabilities = y.numpy(), predict(x)
    row = (
        f"{name:<22} accuracy {np.mean(probabilities.argmax(1) == labels):.3f}"
        f"  NLL {-np.log(probabilities[np.arange(len(y)), labels]).mean():.3f}"
        f"  calibration error {calibration_error(probabilities, labels):.3f}"
        f"  AUROC {unfamiliar_auroc(probabilities, predict(data.fashion())):.3f}"
    )
    for source, examined in (("plain", plain), ("own", model)):
        perturbed = predict(fgsm(examined, x, y, 0.1, bounds=(0, 1)))
        wrong = perturbed.argmax(1) != labels
        confidence = perturbed[wrong].max(1).mean()
        row += f"  | {source} FGSM: accuracy {1 - wrong.mean():.3f}, confidence when wrong {confidence:.2f}"
    print(f"{row}  | {seconds:.1f} s", flush=True)


def timed(function, *arguments, **settings):
    start = time.process_time()
    return function(*arguments, **settings), time.process_time() - start


def compare(build, x, y):
    plain, seconds = timed(data.trained, build, x, y)
    report(
        build.__name__, plain, lambda rows: plain(rows).detach().double().softmax(1).numpy(), plain, seconds
    )
    for weights in ("auto", "last_layer"):
        posterior, seconds = timed(laplace, plain, (x, y), "categorical", weights=weights)
        report(
            f"  laplace, {weights}", posterior, lambda rows, p=posterior: p.predict(rows).p, plain, seconds
        )
    return plain


def main():
    torch.set_num_threads(1)
    x, y, _, _ = data.digits()
    plain = compare(data.perceptron, x, y)
    model, seconds = timed(BayesianClassifier(random_state=0).fit, x, y)
    report("BayesianClassifier", model, model.predict_proba, plain, seconds)
    compare(data.convolutional, x, y)


if __name__ == "__main__":
    main()
