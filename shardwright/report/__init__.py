"""report.html, and what the ledger says about lengths."""
