"""Datasets, models and jobs in SQLite or PostgreSQL."""
