"""Limits and rates across replicas: each one leases allotments of a gate, through a bulletin."""
