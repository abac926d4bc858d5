"""The parts of a structural time series model (Harvey, 1989). Variances are per unit of time.

A file holds all of one component: its parameters, its priors, and the compiled function that writes its block
of the system matrices.
"""
