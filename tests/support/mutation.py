"""Seeded damage to files."""

import io
import itertools
import random
import re
import time
import traceback
import zipfile
from collections import Counter

from polars.exceptions import PanicException

from runout.core.errors import RunoutError

NUMBERS = [b"0", b"-1", b"1e999", b"1e-320", b"1e300", b"nan", b"1,5", b"1.234,5", b"4294967296", b"9" * 400]
SCRAPS = [
    *NUMBERS,
    *(bytes([sign]) for sign in b"\"',;|\t\n\r \0\xff[]{}()%<>.=&#^*/\\"),
    *(b"", b"\r\n", b"\xef\xbb\xbf", b"null", b"true", b"\\ud800", b"sep=", "°²　٣".encode()),
    # The edges of binary integers and floats, in both byte orders.
    *(
        word[::step]
        for word in (b"\x7f\xff\xff\xff", b"\x7f\xc0\0\0", b"\x80\0", bytes(4))
        for step in (1, -1)
    ),
]


def damaged(data, dice):
    """Up to three changes, most of them near the start, where headers are."""
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(min(len(data), dice.choice([64, 700, len(data)])) or 1)
        scrap, end = dice.choice(SCRAPS), at + dice.randint(0, 3)
        match dice.randrange(8):
            case 0:
                scrap, end = b"", at + dice.choice([10, 100, len(data)])
            case 1:
                scrap = data[dice.randint(0, at) : at] * dice.choice([1, 2, 20])
            case 2 | 3:
                scrap = dice.choice([scrap, dice.randbytes(1), dice.randbytes(4)])
                end = at + len(scrap)
            case 4 | 5 if number := re.compile(rb"\d[\d.]*").search(data, at):
                scrap, (at, end) = dice.choice(NUMBERS), number.span()
        data = data[:at] + scrap + data[end:]
    return data


def damaged_member(archive, dice):
    """A sound zip file with one damaged member: most damage to the whole only fails its checksum."""
    sound, file = zipfile.ZipFile(io.BytesIO(archive)), io.BytesIO()
    victim = dice.choice([name for name in sound.namelist() if "theme" not in name and "Props" not in name])
    with zipfile.ZipFile(file, "w") as copy:
        for name in sound.namelist():
            copy.writestr(name, damaged(sound.read(name), dice) if name == victim else sound.read(name))
    return file.getvalue()


def fuzz(attempt, count, seconds):
    """Calls `attempt(Random(n))` for n = 0, 1, ..., at least `count` times and for at least `seconds`."""
    outcomes, faults, deadline = Counter(), {}, time.monotonic() + seconds
    for seed in itertools.takewhile(lambda n: n < count or time.monotonic() < deadline, itertools.count()):
        try:
            attempt(random.Random(seed))
            outcomes["read"] += 1
        except RunoutError:
            outcomes["refused"] += 1
        except (Exception, PanicException) as fault:
            outcomes["failed"] += 1
            own = [f for f in traceback.extract_tb(fault.__traceback__) if "/runout/" in f.filename]
            place = (type(fault), own and own[-1].filename, own and own[-1].lineno)
            if (key := str(place)) not in faults:
                faults[key] = seed
                print(f"Seed {seed}: {traceback.format_exc()}", flush=True)
    print(dict(outcomes))
    assert not faults, f"See the output for the seeds {[*faults.values()]}."
    assert outcomes["read"] and outcomes["refused"]
