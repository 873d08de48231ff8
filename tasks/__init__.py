"""Prefect tasks. Each calls the library; none passes samples."""
