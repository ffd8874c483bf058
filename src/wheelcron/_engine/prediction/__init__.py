"""Prediction. Entries are gathered where they are kept, and replayed in the caller."""
