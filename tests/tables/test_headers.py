import re
from dataclasses import replace

import numpy as np
import pytest

from runout.core.errors import InvalidInputError
from runout.core.fields import LATITUDE, LONGITUDE, Number
from runout.tables.options import SITE, ReadOptions, parse_columns
from runout.tables.reader import Table, read_table


def field(name, unit, maximum=1e15, **more):
    return Number(name, unit, "", example=None, maximum=maximum, **more)


AREA, VOLUME, SLOPE = field("basin_area_km2", "km2"), field("volume_m3", "m3"), field("slope_deg", "deg")
SPEED, RAIN, RELIEF = field("speed_m_s", "m/s"), field("rain_mm_h", "mm/h"), field("relief_km", "km")
SHARE, EVENTS = field("share", "1", 1), field("events_per_century", "1")
PEOPLE, DENSITY = field("population_per_km2", "1/km2"), field("density_km_km2", "km/km2")


def value(wanted, header, cell="2", columns=None):
    options = ReadOptions(columns=parse_columns(columns))
    chunk = read_table(f"x;{header}\n;{cell}".encode(), [wanted], options)
    chunk.raise_errors()
    return chunk.columns[wanted.name][0]


@pytest.mark.parametrize(
    ("wanted", "header", "factor"),
    [
        *((AREA, header, 1) for header in ("BasinAreaKm2", "BASIN AREA [KM²]", "Basin area, sq km")),
        (AREA, "Basin area\uff08km2\uff09", 1),
        (AREA, "basin_area_ha", 0.01),
        (AREA, "Basin area (hm2)", 0.01),
        (AREA, "Basin area (acres)", 0.0040468564224),
        (RELIEF, "Relief / m", 0.001),
        (RELIEF, "Relief in ft", 0.0003048),
        *(
            (VOLUME, f"Volume ({unit})", 1e4)
            for unit in ("10^4 m3", "10⁴ m³", "104 m3", "\u00d710^4m^3", "万m3")
        ),
        (VOLUME, "Volume (1000 m3)", 1e3),
        (VOLUME, "Volume (million cubic metres)", 1e6),
        (SPEED, "Speed (km/h)", 1 / 3.6),
        (SPEED, "speed_km_h", 1 / 3.6),
        (SPEED, "Speed (m s⁻¹)", 1),
        (RAIN, "Rain (in/h)", 25.4),
        (RAIN, "rain_in_h", 25.4),
        (SLOPE, "Slope (°)", 1),
        (SLOPE, "Slope (rad)", 57.29577951),
        (SHARE, "Share (%)", 0.01),
        (DENSITY, "Density (km-1)", 1),
        (PEOPLE, "Population (Number of people /km2)", 1),
        (PEOPLE, "Population (1/ha)", 100),
        (EVENTS, "events_per_century (Next/A hundred years)", 1),
        (LATITUDE, "Lat", 1),
    ],
)
def test_a_headers_unit_is_converted(wanted, header, factor):
    assert value(wanted, header) == pytest.approx(2 * factor, rel=1e-5)


@pytest.mark.parametrize(
    ("wanted", "header", "cause"),
    [
        (AREA, "Basin area (mu)", '"mu" is not a known unit'),
        (AREA, "Basin area (km)", '"km" measures something else'),
        (AREA, "Basin area", "names no unit"),
        (AREA, "basin_area_km2 (ha)", "both km2 and ha"),
        (AREA, "basin_area_km2;Basin area (ha)", "more than once"),
        (AREA, "basin_aera_km2", r'Is it "basin_aera_km2".*\?columns=basin_area_km2=basin_aera_km2'),
        (AREA, "basin_area_b", "no such column"),
        (RELIEF, "relief_ratio", "no such column"),
        (VOLUME, "Volume (Mm3)", "not a known unit"),
        (VOLUME, "Volume (9**9**9 m3)", "not a known unit"),
        (SLOPE, "Slope (%)", "measures something else"),
        (SLOPE, "Slope", "names no unit"),
    ],
)
def test_a_header_in_doubt_is_refused(wanted, header, cause):
    with pytest.raises(InvalidInputError, match=cause):
        value(wanted, header)


@pytest.mark.parametrize(
    ("header", "columns", "expected"),
    [
        ("Fläche, total", "basin_area_km2=fläche, total", 2),
        ("Fläche (ha)", "basin_area_km2=Fläche (ha)", 0.02),
        ("Area (ha) total", "basin_area_km2=Area (ha) total", 0.02),
        ("Area (ha)", "basin_area_km2=areaha", 0.02),
        ("a_ha", "basin_area_km2=a_ha", 0.02),
        ("面积(公顷)", "basin_area_ha=面积(公顷)", 0.02),
        ("A (plan)", "basin_area(km2)=A (plan)", 2),
        ("A;basin_area_km2", "basin_area_km2=A", 2),
    ],
)
def test_a_mapped_header_keeps_its_unit(header, columns, expected):
    assert value(AREA, header, columns=columns) == expected


def test_fractions_under_a_percent_header_are_not_divided_again():
    with pytest.raises(InvalidInputError, match="no value above 1"):
        value(SHARE, "Share (%)", "0.48")
    assert value(SHARE, "Share (%)", "0.48", "share(-)=Share (%)") == 0.48
    assert value(SHARE, "Share (%)", "0.48", "share(%)=Share (%)") == pytest.approx(0.0048)
    assert value(SHARE, "Share (%)", "48%") == value(SHARE, "share", "48 %") == 0.48


def test_a_row_of_units_moves_into_the_headers():
    table = Table(b"Site,Basin area,relief_km,Depth\n,ha,-,m\nA,250,1,3", [AREA, RELIEF])
    assert table.headers == ["Site", "Basin area (ha)", "relief_km", "Depth (m)"]
    assert table.whole().columns["basin_area_km2"].tolist() == [2.5]


def test_only_a_likely_slip_for_an_optional_column_is_noted():
    fields = [AREA, field("deposit_m3", "m3", required=False), LATITUDE]
    [note] = Table(b"basin_area_km2,deposti_m3,altitude,remark\n1,2,3,4", fields).notes
    assert note.field == "deposit_m3" and 'Is it "deposti_m3"' in note.message


def test_an_optional_column_in_other_words_is_noted_by_its_unit():
    fields = [AREA, field("landslide_deposit_m3", "m3", required=False)]
    [note] = Table(b"basin_area_km2,Deposit depth (m),Deposit volume (10^4 m3)\n1,2,3", fields).notes
    assert 'Is it "Deposit volume (10^4 m3)"' in note.message


def test_the_option_that_a_refusal_offers_mends_every_header_without_a_unit_at_once():
    text, fields = b"Basin area,Relief,V (km/h)\n2,3,36", [AREA, RELIEF, SPEED]
    with pytest.raises(InvalidInputError) as refusal:
        Table(text, fields, ReadOptions(columns={"speed_m_s": "V (km/h)"}))
    [offered] = re.findall(r"\?columns=([\w=,]+) ", str(refusal.value))

    table = Table(text, fields, ReadOptions(columns=parse_columns(offered.replace("relief_km", "relief_m"))))
    assert np.concatenate(list(table.whole().columns.values())) == pytest.approx([2, 0.003, 10])


def test_a_refusal_quotes_whole_headers_and_not_their_words():
    with pytest.raises(InvalidInputError, match=r'Is it "Basin relief H \(km\)"'):
        Table(b"Basin area A (km2),Basin relief H (km)\n2,3", [AREA, RELIEF])


@pytest.mark.parametrize(
    "text",
    [b"Site,Basin area,Relief\n,,\n\n,ha,m\nA,250,900", b"May,(ha),m\nSite,Basin area,Relief\nA,250,900"],
)
def test_units_may_stand_after_empty_rows_or_above_the_header(text):
    columns = Table(text, [AREA, RELIEF]).whole().columns
    assert [values.tolist() for values in columns.values()] == [[2.5], [0.9]]


@pytest.mark.parametrize(
    "row", ["relief_km,basin_area_km2", "Basin area (ha),relief_km", "Basin area (mu),relief_km", "ha,km"]
)
def test_a_second_table_is_never_read_by_the_first_ones_header(row):
    with pytest.raises(InvalidInputError, match="Row 4 gives other units or another order"):
        read_table(f"basin_area_km2,relief_km\n1,2\n\n{row}\n3,4".encode(), [AREA, RELIEF])


@pytest.mark.parametrize(
    "row", ["Basin area (km2),relief_km", "km2,km", "relief_km,is from a map", "(a),(b)"]
)
def test_a_repeated_header_or_a_footnote_costs_only_its_row(row):
    chunk = read_table(f"basin_area_km2,relief_km\n1,2\n{row}\n3,4".encode(), [AREA, RELIEF])
    assert chunk.findings.refused.tolist() == [False, True, False]


DNBR = field("mean_dnbr", "1", 1e4)


@pytest.mark.parametrize(
    ("wanted", "header", "factor"),
    [
        *(
            (AREA, header, 1)
            for header in ("A", "Gully size", "Shape_Area", "col_3", "AREASQKM", "面积(平方公里)")
        ),
        *(
            (AREA, header, 0.01)
            for header in ("AreaHa", "Area_ha_2019", "Hectares", "面积公顷", "Fläche_Hektar")
        ),
        *((VOLUME, header, 1e4) for header in ("V_1e4m3", "物源量/万方", "物源量万方", "物源量(万立方米)")),
        (VOLUME, "V_thousand_m3", 1e3),
        (VOLUME, "volume_m3 (given)", 1),
        (AREA, "Basin area (plan) (ha)", 0.01),
        (RELIEF, "高差米", 1e-3),
        (RELIEF, "高度", 1),
        *((RELIEF, header, 1e-3) for header in ("relief_m_1", "Relief m 2010", "m_relief")),
        (AREA, "wsareasqm", 1e-6),
        (AREA, "Superficie hectáreas", 0.01),
        (LATITUDE, "LATS", -1),
        (LATITUDE, "lats", 1),
        (LONGITUDE, "LONW", -1),
        (SHARE, "pct_steep", 0.01),
        (DNBR, "ratio/1000", 1e3),
        *((DNBR, header, 1) for header in ("M", "dnbr_peak", "Burn metric M")),
        *((RELIEF, header, 1) for header in ("'Drop'", "Basin's drop", "Drop H (km)")),
        (RELIEF, "Drop M", 1e-3),
    ],
)
def test_a_mapped_headers_unit_and_scale_are_honoured(wanted, header, factor):
    assert value(wanted, header, columns=f"{wanted.name}={header}") == pytest.approx(2 * factor)


@pytest.mark.parametrize(
    ("wanted", "header"),
    [
        *((AREA, header) for header in ("Area_mu", "Area dunam", "面积/亩", "area_m", "log_area_km2")),
        *((RAIN, header) for header in ("rain_15min_mm", "rain_in", "rain mm/15min", "rain_depth")),
        *(
            (SLOPE, header)
            for header in ("MeanSlope_percent", "SlopePct", "Slope%", "J_permille", "slope_ratio")
        ),
        *((VOLUME, header) for header in ("V x10^4 (m3)", "V (m3) x1000", "V_10k_m3", "V_Mm3", "V/1000")),
        *((VOLUME, header) for header in ("V_wan_m3", "物源量/千m3", "V_10e4_m3")),
        *((DNBR, header) for header in ("dNBR*1000", "dNBR_1000", "dNBR_scaled")),
        *((VOLUME, header) for header in ("Volumen Millionen m3", "Volumen millones m3", "Vol_M_m3")),
        *((VOLUME, header) for header in ("V 10 6 m3", "Volume '000 m3", "V (m3) (000s)", "Объем тыс m3")),
        *((VOLUME, header) for header in ("Volume mn m3", "logV_m3")),
        *((SLOPE, header) for header in ("SLOPEPCT", "tan_slope")),
        *((AREA, header) for header in ("Acreage", "Area_mu_2010")),
        *((RELIEF, header) for header in ("Hm", "Lm")),
        *((LONGITUDE, header) for header in ("Longitud O", "westing")),
        *((DNBR, header) for header in ("dnbr_k", "dNBR K", "dNBRk", "dnbrK", "dnbr_M", "dnbr_e-3")),
        *((VOLUME, header) for header in ("Volume (m3) [M]", "V [k] (m3)", "V (m3) k", "Volume M")),
        *((RELIEF, header) for header in ("Relief'", "Relief\u2032", "Drop''", "Drop \u2019")),
        (LATITUDE, "Y (E)"),
    ],
)
def test_a_mapped_header_that_is_not_understood_is_refused_until_its_unit_is_stated(wanted, header):
    with pytest.raises(InvalidInputError, match=r"not a known unit|measures something else"):
        value(wanted, header, columns=f"{wanted.name}={header}")
    if wanted is not LATITUDE:
        assert value(wanted, header, columns=f"{wanted.name}({wanted.unit})={header}") == 2


@pytest.mark.parametrize(
    ("name", "header", "cell", "is_hinted"),
    [
        ("mean_dnbr", "dNBR", "420", True),
        ("mean_dnbr", "dNBR", "0.42", False),
        ("mean_dnbr", "Year", "2000", False),
        ("mean_slope_deg", "Slope_mean", "31", True),
        ("mean_slope_deg", "Slope_mean", "140", False),
        ("mean_slope_deg", "MeanSlope_percent", "40", False),
        ("mean_slope_deg", "Slope", "steep", False),
        ("rain_intensity_15min_mm_h", "rain_15min_mm_h", "15", True),
        ("rain_intensity_15min_mm_h", "rain_15min_mm", "15", False),
        ("rain_intensity_15min_mm_h", "i30_mm/h", "15", False),
        ("rain_intensity_15min_mm_h", "rain_intensity_30min_mm_h", "15", False),
        ("rain_intensity_15min_mm_h", "AverageIntensity_mm/h", "15", False),
        ("steep_burned_fraction", "FractionBurned", "0.5", False),
        ("burned_area_km2", "AreaLow_km2", "1", False),
        ("channel_length_km", "Length (m)", "2060", True),
        ("channel_length_km", "Length", "2060", False),
        ("channel_length_km", "TotalChannelLength_m", "2060", False),
        ("channel_length_km", "Channel depth (m)", "2", False),
    ],
)
def test_a_hint_names_only_a_column_whose_name_unit_and_values_fit(catalog, name, header, cell, is_hinted):
    wanted = next(task.fields[name] for task in catalog.tasks.values() if name in task.fields)
    with pytest.raises(InvalidInputError) as refusal:
        value(replace(wanted, required=True), header, cell)
    assert (f'Is it "{header}"' in str(refusal.value)) == is_hinted


@pytest.mark.parametrize(
    ("headers", "cells", "noted"),
    [
        ("Basin_ID", ("a", "b"), "site_id"),
        ("FireName", ("a", "a"), None),
        ("UTM_X,UTM_Y", ("368133,3823231",) * 2, "easting"),
        ("X,Y", ("104.4,31.8",) * 2, "latitude"),
        ("RainGageLatitude", ("34",) * 2, "latitude"),
        ("WKT", ("POINT (1 2)",) * 2, "latitude"),
        ("altitude,remark", ("34,x", "35,y"), None),
    ],
)
def test_a_likely_id_or_position_that_goes_unused_is_noted(headers, cells, noted):
    text = "\n".join([f"basin_area_km2,{headers}", *(f"1,{cell}" for cell in cells)])
    notes = Table(text.encode(), [SITE, AREA, LATITUDE, LONGITUDE]).notes
    assert [note.field for note in notes] == ([noted] if noted else [])
    assert all(headers.split(",")[0] in note.message for note in notes)


@pytest.mark.parametrize(
    ("wanted", "header", "cell", "limit"),
    [
        (SHARE, "Share (%)", "140", "at most 100 %"),
        (SHARE, "share", "140%", "at most 1, which is 100%"),
        (field("relief_km", "km", 9), "Relief (m)", "9500", "at most 9000 m"),
        (field("volume_m3", "m3", 1e6), "Volume (10^4 m3)", "101", "at most 100 (in units of 10^4 m3)"),
    ],
)
def test_a_limit_is_quoted_in_the_columns_own_unit(wanted, header, cell, limit):
    with pytest.raises(InvalidInputError, match=re.escape(f"{limit}.")):
        value(wanted, header, cell)


def test_a_bare_symbol_is_read_only_beside_the_rest_of_its_published_table():
    relief = field("basin_relief_km", "km")
    assert value(relief, "H_m;A_km2;L_km;V_landslide_1e4m3", "2000;1;1;1") == 2
    with pytest.raises(InvalidInputError, match="no such column"):
        value(relief, "H_m")


def test_a_published_header_gives_way_to_a_fields_own():
    assert value(AREA, "Area_km2;Basin area (ha)", "7;200") == 2


@pytest.mark.parametrize(("cell", "degrees"), [("31d49m48S", -31.83), ("31d49m48s", 31.83)])
def test_a_capital_s_after_small_letters_is_south(cell, degrees):
    assert value(LATITUDE, "Lat", cell) == degrees
