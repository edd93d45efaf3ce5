"""What a fault run left behind, as the checker reads it. It shares no code with Tenure."""

import base64
import hashlib
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MARK = "~tenure1~"


def material(key):
    return base64.urlsafe_b64decode(f"{key}=")


def id_of(key):
    return hashlib.sha256(material(key)).hexdigest()[:8]


def sealed_by(value):
    """The id of the key, or `None` for a plain value."""
    head = value[:17] if isinstance(value, str) else bytes(value[:17]).decode("latin-1")
    return head.removeprefix(MARK) if head.startswith(MARK) else None


@dataclass
class Evidence:
    read: object
    """Gives the rows of a table as dicts, as they are stored."""
    answers: list = field(default_factory=list)
    """What the callers were told."""
    supplier_log: list = field(default_factory=list)
    diary: list = field(default_factory=list)
    """What the jobs saw, in every attempt."""
    logs: list = field(default_factory=list)
    readings: dict = field(default_factory=dict)
    """By run, the output and the file that a reader got once all had ended."""
    keys: list = field(default_factory=list)
    dropped_keys: list = field(default_factory=list)
    all_encrypted: bool = False
    """Whether a `rekey` has said so."""
    checked: Counter = field(default_factory=Counter)
    """How much of each kind of work the checks have looked at."""

    def table(self, name):
        """The rows, with their text decrypted."""
        ciphers = {id_of(key): AESGCM(material(key)) for key in self.keys}
        rows = self.read(name)
        for row in rows:
            for column, value in row.items():
                if isinstance(value, str) and (key := sealed_by(value)):
                    body = base64.b64decode(value[17 : -len(MARK)])
                    label = f"{name}.{column}".encode()
                    row[column] = ciphers[key].decrypt(body[:12], body[12:], label).decode()
        return rows

    @cached_property
    def runs(self):
        runs = {run["id"]: run for run in self.table("tenure_runs") if "tenure:" not in run["job"]}
        for run in runs.values():
            run["arguments"] = json.loads(run["args"])
            run["token"], run["events"] = run["arguments"]["token"], []
        for event in sorted(self.table("tenure_events"), key=lambda event: event["seq"]):
            if event["run_id"] in runs:  # else it was started after the runs were read
                runs[event["run_id"]]["events"].append(event)
        return list(runs.values())

    @cached_property
    def ledger(self):
        return sorted(self.read("ledger"), key=lambda row: row["seq"])

    @cached_property
    def written(self):
        """The ledger, by token and kind."""
        return grouped(self.ledger, "token", "kind")

    @cached_property
    def applied(self):
        """The calls that the supplier has acted on, by token and name."""
        calls = [each for each in self.supplier_log if each["path"] == "/call" and each["applied"]]
        return grouped(calls, "token", "name")

    @cached_property
    def noted(self):
        """The diary, by token and subject."""
        return grouped(self.diary, "token", "what")

    def runs_of(self, *jobs):
        return [run for run in self.runs if run["job"] in jobs]

    def told(self, about):
        return [told for told in self.answers if told["about"] == about]


def grouped(rows, *columns):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in columns) if columns[1:] else row[columns[0]]].append(row)
    return groups
