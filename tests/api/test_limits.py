import base64
import gzip

import pytest

from sparktune.api.documents import read_documents
from sparktune.errors import UserError
from sparktune.search.experience import MOST_UNPACKED_BYTES, ExperienceStore

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize("text", ["#" * 3_000_000, ALIASES, "a: &a [*a]", "a: " + "[" * 600 + "]" * 600], ids=len)
def test_a_file_past_the_limits_is_refused(tmp_path, text):
    (tmp_path / "file.yaml").write_text(text)
    with pytest.raises(UserError) as user_error:
        read_documents(tmp_path / "file.yaml")
    assert user_error.value.reason == "TooLarge"


def test_a_model_that_unpacks_past_the_limit_is_refused():
    packed = gzip.compress(b"[" + b" " * MOST_UNPACKED_BYTES + b"]")
    with pytest.raises(UserError, match="32 MiB"):
        ExperienceStore.read({"experience": base64.b64encode(packed).decode()})
