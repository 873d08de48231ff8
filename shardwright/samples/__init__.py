"""From a row and its bytes to a sample or a rejection. Nothing here knows where bytes come from."""
