"""Alembic migrations. `Ledger` runs them when it opens a database."""
