"""Segmenting a cohort."""
