"""Variational message passing (Winn and Bishop, 2005), which is exact on a conjugate or discrete network."""
