"""Plots of training runs and networks."""
