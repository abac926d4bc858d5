"""Symbolic analysis of models: linear forms and closed-form marginals."""
