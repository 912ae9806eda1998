"""How shares are written for people."""

import numpy as np

from oddsmith._base.wording import whole_percent


def test_only_the_impossible_and_the_certain_are_written_so():
    written = [whole_percent(share) for share in np.arange(2001) / 2000]
    assert (written[0], written[1000], written[-1]) == ("0%", "50%", "100%")
    assert not {"0%", "100%"} & set(written[1:-1])
