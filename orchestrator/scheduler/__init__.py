"""From a sweep to trials on workers: plan, ledger, dispatch."""
