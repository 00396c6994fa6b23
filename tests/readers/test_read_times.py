import pytest

from engine.readers.times import read_times


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("Pump model\n\ntau\n12\n1300\n", None),
        ("# Exported: today\n# By: R\ntau\n12\n1300\n", None),
        ("# tau\n12\n1300\n", None),
        ("sep=;\nrun;tau\n1;12\n2;1300\n", "tau"),
        ("Pump model\nRUN,TAU,note\n1,12,\n2,1300,slow\n", "tau"),
        ("0\n12\n1300\n", "0"),
        ('"x"\n"a" 12\n"b" 1300\n', None),
    ],
)
def test_times_under_titles_and_headers(tmp_path, text, column):
    (tmp_path / "times.csv").write_text(text)
    assert read_times(tmp_path / "times.csv", column).tolist() == [12, 1300]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tau\ncensored\n12\n13\n", "line 2 has 'censored'"),
        ('tau\n12\n13\n""\n', "line 4 has 'NA'"),
        ("0\n12\n13\n", "line 1 is 0, which may be a time or the header"),
        ("tau\n12\n2.000\n13\n", "line 3 has '2.000', which could be thousands"),
    ],
)
def test_a_doubtful_time_is_never_dropped_or_shortened(tmp_path, text, message):
    (tmp_path / "times.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_times(tmp_path / "times.csv")


def test_a_first_time_of_zero_is_kept_once_its_column_is_named(tmp_path):
    (tmp_path / "times.csv").write_text("0\n12\n")
    assert read_times(tmp_path / "times.csv", "1").tolist() == [0, 12]
