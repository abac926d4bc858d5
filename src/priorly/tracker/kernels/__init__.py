"""The tracker's compiled linear algebra: the Kalman filter, the smoother and Fisher scoring."""
