"""Compares a window of the ledger with the provider's own report. It only reads."""

from truemeter.ledger.reconcile.compare import Allowances, Mismatch, Reconciliation, reconcile
from truemeter.ledger.reconcile.export import Export, read_export

__all__ = ["Allowances", "Export", "Mismatch", "Reconciliation", "read_export", "reconcile"]
