import json
import pickle
from dataclasses import asdict

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open

from phantoms import threshold_model
from phnet import PHNetError, load_model
from phnet.model.description import Description
from phnet.model.file import save_model
from phnet.organs import organ_named
from phnet.schema import parse


def with_description(source, target, change):
    with safe_open(source, "pt") as file:
        metadata = file.metadata()
    description = json.loads(metadata["phnet"])
    change(description)
    metadata["phnet"] = json.dumps(description)
    safetensors.torch.save_file(safetensors.torch.load_file(source), target, metadata)
    return target


def test_a_model_comes_back_with_its_norms_unfolded_and_exact(tmp_path):
    model = threshold_model()
    model.networks[0].encoder[0][0].norm.running_var[:] = 1.2345678
    save_model(model, tmp_path / "m.safetensors")
    loaded = load_model(tmp_path / "m.safetensors")
    assert loaded.description == model.description
    for name, tensor in model.networks.state_dict().items():
        expected = tensor.half().float() if tensor.ndim > 1 else tensor
        assert torch.equal(loaded.networks.state_dict()[name], expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:100],
        lambda data: data[:-10],
        lambda data: data[:-10] + bytes([data[-10] ^ 1]) + data[-9:],
        lambda data: pickle.dumps({"weights": 1}),
        lambda data: safetensors.torch.save({"another": torch.ones(1)}),
    ],
    ids=["empty", "cut in the header", "cut in the weights", "one bit", "pickle", "not ours"],
)
def test_a_damaged_model_is_refused_by_name(threshold_file, tmp_path, damage):
    (tmp_path / "bad.safetensors").write_bytes(damage(threshold_file.read_bytes()))
    with pytest.raises(PHNetError, match=r"bad\.safetensors is damaged"):
        load_model(tmp_path / "bad.safetensors")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.update(format_version=99), "Update PHNetSegment"),
        (lambda d: d.pop("organs"), "lacks 'organs'"),
        (lambda d: d["organs"].pop(), "do not fit"),
        (lambda d: d["organs"][0].update(label=300), "300"),
        (lambda d: d["organs"][0].update(name="a\nb"), "no name"),
        (lambda d: d["stages"][0]["network"].update(architecture="os.system"), "os.system"),
        (lambda d: d["stages"][0]["network"].update(widths=[1024] * 3), "do not fit"),
        (lambda d: d["stages"][0]["network"].update(blocks=[10**9] * 3), "blocks must be"),
        (lambda d: d["stages"][0].update(window=[2, 2, 4194304]), "sides of 2 to 1024"),
        (lambda d: d["stages"][0]["recipe"].update(spacing_mm=[0, 1, 1]), "spacing_mm"),
    ],
)
def test_a_wrong_description_is_explained(threshold_file, tmp_path, change, cause):
    with pytest.raises(PHNetError, match=cause):
        load_model(with_description(threshold_file, tmp_path / "m.safetensors", change))


def test_weights_that_are_not_finite_are_refused(tmp_path):
    model = threshold_model()
    model.networks[0].head.bias[0] = torch.nan
    save_model(model, tmp_path / "m.safetensors")
    with pytest.raises(PHNetError, match="not finite"):
        load_model(tmp_path / "m.safetensors")


def test_an_unknown_name_lists_the_bundled_models():
    with pytest.raises(PHNetError, match=r"abdomn .*abdomen"):
        load_model("abdomn")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@given(st.data())
def test_any_value_anywhere_in_a_description_is_kept_or_refused(data):
    values = json.loads(json.dumps(asdict(threshold_model().description)))
    parent, key = values, data.draw(st.sampled_from(sorted(values)))
    while isinstance(child := parent[key], dict | list) and child and data.draw(st.integers(0, 4)):
        keys = sorted(child) if isinstance(child, dict) else range(len(child))
        parent, key = child, data.draw(st.sampled_from(keys))
    parent[key] = data.draw(JSON)
    try:
        parsed = parse(Description, values, "model")
    except ValueError:
        return
    assert parse(Description, json.loads(json.dumps(asdict(parsed))), "model") == parsed


@pytest.mark.parametrize("name", ["kidney_right", "Right Kidney", "right-kidney"])
def test_a_known_organ_is_coded_however_it_is_spelt(name):
    organ = organ_named(name, 2)
    assert (organ.name, organ.clean_up) == (name, "largest")
    assert organ.terminology == (
        "Segmentation category and type - DICOM master list~SCT^123037004^Anatomical Structure"
        "~SCT^64033007^Kidney~SCT^24028007^Right~Anatomic codes - DICOM master list~^^~^^"
    )


def test_an_unknown_class_gets_no_code_and_keeps_its_pieces():
    organ = organ_named("liver lesion", 1)
    assert (organ.terminology, organ.clean_up) == (None, "none")
