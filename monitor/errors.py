"""Errors that a person can act on. The CLI prints them without a traceback."""


class MonitorError(Exception):
    """Its message names the cause and the remedy, and holds no post text or secret."""


class InputError(MonitorError):
    """A file, a row or a value cannot be used."""


class StoreError(MonitorError):
    """The database cannot be reached or used."""


class SecretKeyError(StoreError):
    """The secret key is missing, too short, or not the one that the database was used with."""


class BrokerError(MonitorError):
    """The broker cannot be reached, or no worker is scoring."""


class ModelError(MonitorError):
    """A model cannot be loaded, fetched or trained."""


class JobPostponed(Exception):
    """A job has work that it may not start yet. This counts neither as a success nor as a failure."""
