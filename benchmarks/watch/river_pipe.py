"""The peer: river's SNARIMAX and PredictiveAnomalyDetection, set up as in its manual, between two pipes."""

import sys

from river import anomaly, linear_model, optim, preprocessing, time_series

regressor = preprocessing.StandardScaler() | linear_model.LinearRegression(optimizer=optim.SGD(0.005))
model = time_series.SNARIMAX(p=12, d=1, q=12, m=12, sd=1, regressor=regressor)
detector = anomaly.PredictiveAnomalyDetection(model, horizon=1, n_std=3.5, warmup_period=15)

next(sys.stdin)
print("time,observed,anomaly_score")
for line in sys.stdin:
    time, cell = line.rstrip("\n").split(",")
    value = float(cell)
    score = detector.score_one(None, value)
    detector.learn_one(None, value)
    sys.stdout.write(f"{time},{value},{score}\n")
