"""The Prefect flows. Each can be called, deployed, or run as a subflow of your own."""

from shardwright.orchestration import switch_off_analytics

switch_off_analytics()

from shardwright.flows.refresh import refresh_dataset  # noqa: E402
from shardwright.flows.versions import expire_versions, export_dataset, validate_dataset  # noqa: E402

__all__ = ["expire_versions", "export_dataset", "refresh_dataset", "validate_dataset"]
