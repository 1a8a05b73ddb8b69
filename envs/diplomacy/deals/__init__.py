"""Promises that the rules can check: their terms, how they are read, the ledger, and what is measured of them."""
