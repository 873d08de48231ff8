"""Proof that a version is whole, and that a real dataloader and a model can use it."""
