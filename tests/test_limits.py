import base64
import gzip

import pytest

from sparktune.api.documents import read_documents
from sparktune.errors import Refusal
from sparktune.learning.experience import MOST_UNPACKED_BYTES, Memory

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize("text", ["#" * 3_000_000, ALIASES, "a: &a [*a]", "a: " + "[" * 600 + "]" * 600], ids=len)
def test_a_file_past_the_limits_is_refused(tmp_path, text):
    (tmp_path / "file.yaml").write_text(text)
    with pytest.raises(Refusal) as refusal:
        read_documents(tmp_path / "file.yaml")
    assert refusal.value.reason == "TooLarge"


def test_a_model_that_unpacks_past_the_limit_is_refused():
    packed = gzip.compress(b"[" + b" " * MOST_UNPACKED_BYTES + b"]")
    with pytest.raises(Refusal, match="32 MiB"):
        Memory.read({"experience": base64.b64encode(packed).decode()})
