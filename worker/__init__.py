"""Celery workers: each claims a job from the database, runs it and commits what it made."""
