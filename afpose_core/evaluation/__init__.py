"""Metrics, reports, the audit and the study."""
