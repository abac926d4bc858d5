"""A Kalman filter in two dimensions, told how the vehicle steers."""

import numpy as np

import priorly as pr

F, B = np.kron([[1, 1], [0, 1]], np.eye(2)), np.kron([[0.5], [1]], np.eye(2))
model = pr.Kalman(F=F, B=B, H=np.eye(2, 4), Q=0.002 * B @ B.T, R=9, x0=[0, 0, 2, 0], P0=[9, 9, 0.1, 0.1])
u = np.column_stack([np.zeros(60), 0.3 * np.cos(np.arange(60) / 6)])
y, states = model.simulate(60, u=u, seed=0, states=True)

figure = pr.plot_path(model.filter(y, u=u), truth=states)
figure.savefig("09_kalman.png", dpi=90)
