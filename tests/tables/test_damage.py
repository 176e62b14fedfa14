"""Whatever is done to a file, it is read or refused. A panic in polars is no `RunoutError`."""

import io
import random
import zipfile

import pytest

from runout.core.errors import RunoutError
from runout.hazards.debris_flow.volume import BASIN
from runout.tables.options import SITE
from runout.tables.reader import read_table
from tests.support.tables import CASES, HEADER, workbook

SCRAPS = [
    b"",
    b"\r\n",
    b"\xef\xbb\xbf",
    b"1e999",
    b"9" * 400,
    *(bytes([c]) for c in b'",;\t\n\r \0\xff[{(%<.'),
]


def damaged(data, dice):
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(data))
        data = data[:at] + dice.choice(SCRAPS) + data[at + dice.randint(0, 3) :]
    return data


def damaged_text(dice):
    return damaged(dice.choice(sorted(CASES.glob("*.csv"))).read_bytes()[:300], dice)


def damaged_workbook(dice):
    sound, file = (
        zipfile.ZipFile(io.BytesIO(workbook(A=[HEADER.split(","), [7, 2.5, "1,6", 2]]))),
        io.BytesIO(),
    )
    victim = dice.choice(sound.namelist())
    with zipfile.ZipFile(file, "w") as archive:
        for name in sound.namelist():
            archive.writestr(name, damaged(sound.read(name), dice) if name == victim else sound.read(name))
    return file.getvalue()


@pytest.mark.parametrize(("make", "count"), [(damaged_text, 100), (damaged_workbook, 30)])
def test_a_damaged_file_is_read_or_refused(make, count):
    dice, refused = random.Random(0), 0
    for _ in range(count):
        try:
            read_table(make(dice), [SITE, *BASIN]).errors()
        except RunoutError:
            refused += 1
    assert 0 < refused < count
