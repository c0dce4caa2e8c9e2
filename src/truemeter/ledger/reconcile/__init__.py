"""Compares a window of the ledger with the provider's own report. It only reads."""

from truemeter.ledger.reconcile.compare import reconcile
from truemeter.ledger.reconcile.export import Export, read_export
from truemeter.ledger.reconcile.result import Allowances, Mismatch, Reconciliation

__all__ = ["Allowances", "Export", "Mismatch", "Reconciliation", "read_export", "reconcile"]
