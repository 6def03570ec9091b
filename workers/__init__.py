"""Celery workers. A message only says that there may be work: the queue itself is in the database."""
