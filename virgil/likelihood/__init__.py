"""Likelihood terms, noise models and the posterior density."""
