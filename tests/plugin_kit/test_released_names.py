"""What plugins that were written for the first release import, and how they are installed."""

from importlib import import_module

import pytest

from nnconv.plugins.discovery import load_plugins

RELEASED = {
    "converter.passes.fitting.driver": "fit",
    "converter.passes.fitting.profile": "Profile",
    "converter.target": "Target",
    "plugins.api": """
        FLOAT16 FLOAT32 FLOATS INDICES INT4 INT8 INT32 INT64 MAX_RANK NIBBLES NUMBERS SIGNED UINT4
        UINT8 UINT32 UINT64 Array DataType Desc Dim Dims Emitter Graph InputError Operator Options
        Shape Symbol Tolerance TypeName Types Unsigned Value broadcast broadcasts_to constant_of
        data_type differ evaluate_graph known lower_nodes pin product require shape_text
        shapes_differ type_name
    """,
    "plugins.backend": "Backend Device DeviceInfo Session",
    "plugins.operators.activations": "OPERATORS",
}


@pytest.mark.parametrize(("module", "names"), RELEASED.items(), ids=RELEASED)
def test_the_names_are_where_they_were(module, names):
    assert set(names.split()) <= set(dir(import_module(f"nnconv.{module}")))


@pytest.mark.parametrize("group", ["nnconv.operators", "nnconv.backends", "nnconv.plugins"])
def test_each_entry_point_group_is_loaded(tmp_path, monkeypatch, group):
    module = f"acme_{group.partition('.')[2]}"
    (tmp_path / f"{module}.py").write_text("TFJS_LAYERS = {'Acme': print}")
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nacme = {module}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert load_plugins().providers["tfjs_layers", "Acme"] == "acme"
