"""What only a machine that Monkey made in a cloud does: use the bucket, and end itself.

The runner publishes to the bucket through a `BucketUploader`, which tries again when the bucket fails. The boot script
starts the `watchdog`, which powers the machine off once it has no work, whether or not the core ever comes back.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..site.member import Member
from . import heartbeat

if TYPE_CHECKING:
    from .bucket_uploader import BucketUploader


def start_uploader(member: Member) -> BucketUploader | None:
    """None unless this is a cloud's machine."""
    if not heartbeat.read(member.site):
        return None
    from .bucket_uploader import BucketUploader  # urllib is slow to import

    uploader = BucketUploader(member)
    uploader.start()
    return uploader
