"""The first tables, and the triggers that make events append-only."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_REFUSAL = "ledger events are append-only"


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    amount: Any = sa.Text if is_sqlite else sa.Numeric

    def required(kind: Any, *names: str, index: bool = False) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, nullable=False, index=index) for name in names]

    def optional(kind: Any, *names: str, index: bool = False) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, index=index) for name in names]

    def key(*names: str) -> list[sa.Column[Any]]:
        return [sa.Column(name, sa.Text, primary_key=True) for name in names]

    op.create_table(
        "truemeter_events",
        sa.Column("id", sa.Integer if is_sqlite else sa.BigInteger, primary_key=True),
        *required(sa.Text, "kind", "tenant"),
        *required(sa.DateTime, "at"),
        *optional(sa.Text, "attempt_id", index=True),
        *optional(sa.Text, "task_id", "request_id", "application", "period"),
        *required(amount, "spent", "reserved"),
        *required(sa.Text, "details"),
        *optional(sa.Text, "usage", "bill"),
    )
    op.create_table(
        "truemeter_attempts",
        *key("attempt_id"),
        *required(sa.Text, "task_id", index=True),
        *required(sa.Text, "tenant", "period", "state"),
        *optional(sa.Text, "application"),
        *required(sa.DateTime, "occurred_at", index=True),
        *optional(sa.DateTime, "due_at", index=True),
        *required(amount, "spent", "reserved"),
    )
    op.create_table("truemeter_balances", *key("tenant", "period"), *required(amount, "spent", "reserved"))
    op.create_table("truemeter_budgets", *key("tenant"), *optional(amount, "cap"), *required(sa.Text, "period"))
    op.create_table("truemeter_settings", *key("name"), *required(sa.Text, "value"))

    if is_sqlite:
        # INSERT OR REPLACE would delete a row without running the delete trigger.
        replaces = "WHEN EXISTS (SELECT 1 FROM truemeter_events WHERE id = NEW.id)"
        for action, condition in (("UPDATE", ""), ("DELETE", ""), ("INSERT", replaces)):
            op.execute(
                f"CREATE TRIGGER truemeter_events_{action.lower()} BEFORE {action} ON truemeter_events {condition} "
                f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
            )
    else:
        op.execute(
            "CREATE FUNCTION truemeter_refuse() RETURNS trigger LANGUAGE plpgsql AS "
            f"$$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$"
        )
        op.execute(
            "CREATE TRIGGER truemeter_events_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON truemeter_events "
            "FOR EACH STATEMENT EXECUTE FUNCTION truemeter_refuse()"
        )
