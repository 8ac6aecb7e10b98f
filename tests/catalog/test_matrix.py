"""Which cells a request forms."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opmatrix.catalog.keywords import matcher
from opmatrix.catalog.settings.flags import MATRIX_FLAGS, RUN_FLAGS
from opmatrix.catalog.toolchains.finding import version_order
from opmatrix.graphs import builder
from opmatrix.plugin.plan import make_plan
from opmatrix.plugin.request import Request
from opmatrix.records.errors import BadInput


def plan(keyword="", **flags):
    unset = dict.fromkeys(name.replace("-", "_") for name in MATRIX_FLAGS | RUN_FLAGS)
    return make_plan(Request.read(unset | {"no_baseline": True} | flags, [], keyword))


def columns(keyword="", **flags):
    return {cell.column.id: cell.column.executor for cell in plan(keyword, **flags).cells}


def test_a_bare_name_means_the_versions_that_really_run():
    assert list(columns(toolchain=["rknn"])) == [
        f"rknn-{version}-rk3566-fp16" for version in ("2.2.0", "2.3.0", "2.3.2", "2.5.0")
    ]
    assert list(columns(toolchain=["tvm@0.26", "tvm@latest"])) == [
        "tvm-0.26.0-host-fp32",
        "tvm-0.27.0.post1-host-fp32",
    ]


def test_by_default_every_vendor_has_a_column_and_each_report_its_own():
    simulated = {name for name, executor in columns().items() if executor == "simulated"}
    assert simulated == {
        "rknn-1.x-rk3566-fp16",
        "tensorrt-7.1-default-fp32",
        "tensorrt-11.4-default-fp32",
        "tvm-nnvm-mali-fp32",
        "vitis-ai-2.5-DPUCZDX8G_ISA1_B4096-int8",
        "vitis-ai-3.5-DPUCZDX8G_ISA1_B4096-int8",
    }


def test_a_word_of_k_adds_what_it_names():
    assert set(columns("mali and not 0.2")) == {"tvm-nnvm-mali-fp32"}
    assert set(columns("rk3588 and int8 and 2.5.0")) == {"rknn-2.5.0-rk3588-int8"}
    assert "tvm-0.26.0-mali-fp32" in columns("mali")


def test_what_does_not_go_together_forms_no_cell():
    formed = columns(toolchain=["rknn"], target=["all"], precision=["all"])
    assert len(formed) == 4 * 15 + 2 * 2
    assert not {"rknn-2.3.2-rv1103-fp16", "rknn-2.3.0-rv1126b-int8"} & formed.keys()
    with pytest.raises(BadInput, match="rv1103 has int8"):
        plan(toolchain=["rknn"], target=["rv1103"], precision=["fp16"])


def test_nightly_builds_no_model_and_any_id_selects_its_cell(monkeypatch):
    monkeypatch.delattr(builder, "Graph")
    nightly = plan(suite="nightly", toolchain=["rknn@2.3.2"], target=["rk3588"])
    assert all(cell.case.opset <= 19 for cell in nightly.cells)
    assert nightly.info.past_opset["rknn-2.3.2-rk3588-fp16"] > 0
    for cell in nightly.cells[::150]:
        assert [each.id for each in plan(cell.id).cells] == [cell.id]


def test_shards_are_even_and_keep_versions_together():
    whole = [cell.id for cell in plan().cells]
    shards = [plan(shard=(index, 7)) for index in range(1, 8)]
    assert [cell.id for shard in shards for cell in shard.cells] == whole
    assert {len(shard.cells) for shard in shards} <= {len(whole) // 7, len(whole) // 7 + 1}
    assert sum(len({cell.column for cell in s.cells}) for s in shards) <= len(columns()) + 6


def test_versions_sort_as_releases_do():
    ordered = ["nnvm", "1.x", "1.7.5", "2.0.0b0", "2.0.0", "2.0.0.post1", "2.3.2", "2.10.0"]
    assert sorted(set(ordered), key=version_order) == ordered


expressions = st.recursive(
    st.sampled_from("abc"),
    lambda inner: (
        st.builds("not {}".format, inner)
        | st.builds("({})".format, inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=6,
)


@given(expressions, st.text("ABC", max_size=3))
def test_k_means_what_python_means(expression, name):
    assert matcher(expression)(name) == eval(expression, {w: w.upper() in name for w in "abc"})


@pytest.mark.parametrize("expression", ["a b", "a and", "(a", "hw=129", "not " * 2000 + "a"])
def test_a_wrong_k_is_explained(expression):
    with pytest.raises(BadInput, match="is wrong"):
        matcher(expression)
