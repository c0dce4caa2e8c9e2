"""Totals a log of responses, for `truemeter report`."""
