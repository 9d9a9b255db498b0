import argparse

import pytest

from forcedprobe import ForcedProbeError
from forcedprobe.settings import Settings, add_measuring_options, column_names, size_in_bytes
from forcedprobe.stats.depth import layer_at, layers_between


def parsed(*options):
    parser = argparse.ArgumentParser()
    add_measuring_options(parser.add_argument)
    return parser.parse_args(options)


def test_the_options_default_to_the_default_settings():
    assert Settings.from_options(parsed()) == Settings()
    assert not Settings().trust_remote_code


@pytest.mark.parametrize(
    ("options", "dtype"),
    [([], "float32"), (["--paper-literal"], "float16"), (["--paper-literal", "--dtype=float32"], "float32")],
)
def test_paper_literal_means_float16_unless_a_dtype_is_named(options, dtype):
    assert Settings.from_options(parsed(*options)).method["dtype"] == dtype


def test_the_method_leaves_out_what_changes_no_figure():
    assert (
        Settings(device="cpu", max_memory="6GB", batch_tokens=9, dtype="float32").method == Settings().method
    )


@pytest.mark.parametrize(
    ("size", "expected"), [("6GB", 6 * 10**9), ("1.5 gib", 3 * 2**29), ("500M", 5 * 10**8), (4096, 4096)]
)
def test_sizes(size, expected):
    assert size_in_bytes(size) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dtype": "int8"}, "Unknown dtype 'int8'"),
        ({"device": "gpu"}, "Unknown device 'gpu'"),
        ({"batch_tokens": 0}, "at least 1"),
        *(({"max_memory": size}, "a size such as 6GB") for size in ("6", "0GB", "-1GB", "", 0)),
    ],
)
def test_a_bad_setting_is_named(given, message):
    with pytest.raises(ForcedProbeError, match=message):
        Settings(**given)


def test_columns_are_named_as_ours_equals_yours():
    assert column_names(parsed("--column=prompt=a=b", "--column=id=No")) == {"prompt": "a=b", "id": "No"}
    with pytest.raises(ForcedProbeError, match="OURS=YOURS"):
        column_names(parsed("--column=prompt"))


@pytest.mark.parametrize(
    ("depth", "last", "layer"),
    [(0, 6, 0), (1, 6, 6), (0.5, 6, 3), (0.5, 7, 3), (0.35, 10, 3), (0.35, 32, 11)],
)
def test_a_depth_maps_to_the_nearest_layer_and_a_tie_to_the_earlier(depth, last, layer):
    assert layer_at(depth, last) == layer


@pytest.mark.parametrize(
    ("depths", "last", "layers"),
    [((0.2, 0.6), 15, range(3, 10)), ((0.2, 0.6), 6, range(2, 4)), ((0, 0.5), 6, range(1, 4))],
)
def test_a_range_of_depths_includes_both_ends_but_never_layer_0(depths, last, layers):
    assert layers_between(*depths, last) == layers
