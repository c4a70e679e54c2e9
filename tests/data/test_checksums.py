import json

import pytest

from reelcap.data.checksums import RECORD_ERRORS, read_record, with_checksum
from reelcap.data.errors import InputError


@pytest.mark.parametrize("field", ["version", "format"])
def test_a_record_is_read_unless_it_is_newer_or_damaged(tmp_path, field):
    path = tmp_path / "record.json"
    record = {field: 2, "seconds": 5}
    path.write_text(json.dumps(with_checksum(record)))
    assert read_record(path, newest=2) == read_record(path, newest=3) == record
    with pytest.raises(InputError, match=r"record.json: written by a newer Reelcap \(format 2\)"):
        read_record(path, newest=1)

    path.write_text(json.dumps(with_checksum(record) | {field: 7}))
    with pytest.raises(RECORD_ERRORS, match="checksum"):
        read_record(path, newest=2)
