"""Importing the periodic tasks of django-celery-beat."""
