"""`make cluster-test` runs these."""
