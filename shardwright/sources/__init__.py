"""Raw corpora in their own layouts, as rows."""
