"""Seeded mutation fuzzing of every parser. The tests run a little of it; for more:

python -m tests.fuzzing ROUNDS [SEED [PROFILE_WITH_A_LOG]]
"""

import random
import shutil
import struct
import sys
import tempfile
import zlib
from pathlib import Path

from gputime.analyses.report import ReportOptions
from gputime.errors import GputimeError
from gputime.reports.report import build_report
from gputime.reports.text import TextOptions, report_lines
from gputime.sources.opening import open_profile
from tests.importers.samples import TEXTS

_TOKENS = (
    b'"', b"\\", b",", b"}", b"{", b"]", b"[", b"\n", b"\0", b"\xff", b"-", b"9" * 30, b"1e99", b"null",
    b"NaN", b" ", b"'", b"4611686018427387903", b"-4611686018427387", b"true", b'"x"', b"\xed\xa0\x80",
)  # fmt: skip


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 5)):
        start = chance.randrange(len(data) + 1)
        source = chance.randrange(len(data) + 1)
        replacement = chance.choice(
            [
                chance.choice(_TOKENS),
                chance.choice(_TOKENS),
                b"",
                chance.randbytes(1),
                data[source : source + 80],
            ]
        )
        data[start : start + chance.choice([0, 1, 1, 3, 40])] = replacement
    return bytes(data)


def reports_or_refuses(path):
    """True if it gave a report. Anything but a report or a clear refusal is raised."""
    try:
        with open_profile(path) as profile:
            return bool(report_lines(build_report(profile, ReportOptions()), TextOptions(100)))
    except GputimeError:
        return False


def fuzz_text(format, rounds, seed, folder):
    """How many of the mutated files still gave a report."""
    chance = random.Random(f"{format} {seed}")
    path = folder / "mutated"
    reported = 0
    for _ in range(rounds):
        path.write_bytes(mutated(TEXTS[format].encode(), chance))
        reported += reports_or_refuses(path)
    return reported


def fuzz_log(log, rounds, seed):
    """Mutates one chunk at a time and gives it a valid checksum, to get past the first defence."""
    chance = random.Random(f"log {seed}")
    chunks, data = [], log.read_bytes()
    while data:
        end = 16 + struct.unpack_from("<I", data, 12)[0]
        chunks, data = [*chunks, data[:end]], data[end:]
    reported = 0
    for _ in range(rounds):
        place = chance.randrange(len(chunks))
        payload = bytearray(
            mutated(chunks[place][16:], chance) if chance.random() < 0.3 else chunks[place][16:]
        )
        for _ in range(chance.randint(0, 4)):
            payload[chance.randrange(len(payload))] = chance.choice([0, 0x7F, 0x80, 0xFF, *b"019"])
        checked = chunks[place][8:12] + struct.pack("<I", len(payload)) + payload
        changed = chunks[place][:4] + struct.pack("<I", zlib.crc32(checked)) + checked
        log.write_bytes(b"".join([*chunks[:place], changed, *chunks[place + 1 :]]))
        reported += reports_or_refuses(log.parents[1])
    return reported


if __name__ == "__main__":
    kept = Path(tempfile.mkdtemp())
    print(f"The input that fails stays in {kept}")
    rounds, seed = int(sys.argv[1]), sys.argv[2:3]
    for profile in sys.argv[3:]:
        log = next(shutil.copytree(profile, kept / "profile").glob("*-*-*/*.log"))
        print("log", fuzz_log(log, rounds, seed), "reported")
    for name in TEXTS:
        print(name, fuzz_text(name, rounds, seed, kept), "reported")
