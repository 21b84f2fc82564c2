"""Fit references to labelled cells or to profiles."""
