"""Products and sums over sparse rows. A row gets the same bits whatever rows surround it."""

from ._kernels import add_by_group
from ._products import aligned, as_block, bucket_sums, product
from ._spearman import Spearman, centred_ranks

__all__ = ["Spearman", "add_by_group", "aligned", "as_block", "bucket_sums", "centred_ranks", "product"]
