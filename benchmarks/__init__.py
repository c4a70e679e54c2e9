"""Paired speed measurements against what a competent researcher would write."""
