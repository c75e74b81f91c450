"""Timings beside the peers. The book's page on speed shows their figures."""
