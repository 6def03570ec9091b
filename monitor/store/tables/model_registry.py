"""The operator's models, and which are in use."""

from sqlalchemy import Column, ForeignKey, Integer, LargeBinary, Table, Text

from monitor.store.tables.base import metadata

# The operator's models. They are kept here so that every worker has them, on whatever machine.
models = Table(
    "models",
    metadata,
    Column("version", Text, primary_key=True),
    Column("description", Text, nullable=False),
    Column("tokenizer", LargeBinary, nullable=False),
    Column("weights", LargeBinary, nullable=False),
)

# Which model gives an output. Without a row or a version, the shipped one does.
serving = Table(
    "serving",
    metadata,
    Column("language", Text, primary_key=True),
    Column("output", Text, primary_key=True),
    Column("version", ForeignKey("models.version")),
    Column("switch", Integer, nullable=False),  # switches are numbered from 1
)
