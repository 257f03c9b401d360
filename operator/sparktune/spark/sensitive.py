"""Recognises the names of keys, flags and variables that hold secrets."""

import re

SENSITIVE_NAME = re.compile(
    r"secret|passw(?:or)?d|passphrase|pwd|token|credential|jaas|authorization|signature|connection.?string"
    r"|(?:access|account|api|private|encryption|license|licence).?key|(?<![a-z])(?:key|pass|sas|dsn|auth)(?![a-z0-9])",
    re.I,
)
