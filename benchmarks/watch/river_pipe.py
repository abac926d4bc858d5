"""The peer: river's SNARIMAX and PredictiveAnomalyDetection, set up as in its manual, between two pipes."""

import json
import sys
from collections.abc import Callable

from river import anomaly, linear_model, optim, preprocessing, time_series


def scorer() -> Callable[[float], float]:
    regressor = preprocessing.StandardScaler() | linear_model.LinearRegression(optimizer=optim.SGD(0.005))
    model = time_series.SNARIMAX(p=12, d=1, q=12, m=12, sd=1, regressor=regressor)
    detector = anomaly.PredictiveAnomalyDetection(model, horizon=1, n_std=3.5, warmup_period=15)

    def score(value: float) -> float:
        found = detector.score_one(None, value)
        detector.learn_one(None, value)
        return found

    return score


def main() -> None:
    score = scorer()
    if sys.argv[1:] == ["jsonl"]:
        for row in map(json.loads, sys.stdin):
            sys.stdout.write(json.dumps(row | {"anomaly_score": score(row["value"])}) + "\n")
        return
    next(sys.stdin)
    print("time,observed,anomaly_score")
    for line in sys.stdin:
        time, cell = line.rstrip("\n").split(",")
        sys.stdout.write(f"{time},{cell},{score(float(cell))}\n")


if __name__ == "__main__":
    main()
