"""The state that the steps of one sync share."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from albumd.db.immich_ledger import Ledger
from albumd.immich.client import ImmichClient
from albumd.immich.models import Asset


@dataclass
class SyncReport:
    """What a sync changed, or would change in a dry run."""

    change_callback: Callable[[str, str], None] | None = None
    """Receives the label and the subject of each change."""
    change_counts: Counter[str] = field(default_factory=Counter)
    photo_count: int = 0
    matched_photo_count: int = 0
    unmatched_copy_count: int = 0
    skipped_stack_count: int = 0
    """Stacks that were not created in full, because the user has stacked or unstacked one of their assets."""

    def add_change(self, label: str, subject: str) -> None:
        """Count one change. `label` is a plural, such as "stacks created"."""
        self.change_counts[label] += 1
        if self.change_callback:
            self.change_callback(label, subject)

    def format_summary(self) -> str:
        """Return the counts of changes as a sentence."""
        summary = ", ".join(f"{label}: {count:,}" for label, count in self.change_counts.items()) or "no changes"
        return f"{summary.capitalize()}."

    def list_warnings(self) -> list[str]:
        """Return a sentence for each reason why the result is incomplete."""
        counts = {
            "Corrected copies that Immich has not scanned, or excludes": self.unmatched_copy_count,
            "Stacks left as you arranged them": self.skipped_stack_count,
        }
        return [f"{text}: {count:,}." for text, count in counts.items() if count]


@dataclass(frozen=True, kw_only=True)
class SyncContext:
    """The connection, the ledger and the user's assets by id, as listed at the start of the sync."""

    client: ImmichClient
    ledger: Ledger
    assets: Mapping[str, Asset]
    report: SyncReport
    is_dry_run: bool

    def describe_asset(self, asset_id: str) -> str:
        """Return the path in Immich of the asset with `asset_id`, or the id if it is no longer listed."""
        return asset.original_path if (asset := self.assets.get(asset_id)) else asset_id
