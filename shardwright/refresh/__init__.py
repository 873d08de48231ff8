"""Making a destination agree with its recipe, and keeping its versions."""
