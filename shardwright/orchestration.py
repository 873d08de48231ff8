"""What must be settled before Prefect is imported."""

import os


def switch_off_analytics() -> None:
    """Prefect's server and SDK send usage data unless told otherwise. A user's own choice stands."""
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    os.environ.setdefault("DO_NOT_TRACK", "1")
