import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from albumd.imaging.metadata import xmp
from albumd.imaging.sidecars.creation import EMPTY_SIDECAR
from albumd.imaging.sidecars.keywords import KEYWORDS, Labels, apply_labels, remove_labels
from tests.support.xmp_packets import build_array_property, build_packet, build_simple_property

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
DECLARATIONS = 'xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:digiKam="http://www.digikam.org/ns/1.0/"'
USER_KEYWORD_ITEMS = "<rdf:li>People|Zoë &amp; Al</rdf:li><rdf:li>albumd|To check</rdf:li>"
LABELS_STRATEGY = st.builds(
    Labels,
    st.frozensets(st.sampled_from(KEYWORDS[:4])),
    st.sampled_from([None, "pick", "reject"]),
    st.sampled_from([None, 2]),
)


def wrap_in_packet(content):
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}">{content}</rdf:RDF></x:xmpmeta>'


def wrap_in_description(content):
    return wrap_in_packet(
        f"\n <rdf:Description rdf:about='uuid:1' lr:note='a > b' {DECLARATIONS}>\n  {content}\n </rdf:Description>\n"
    )


HIERARCHICAL_SIDECAR = wrap_in_description(
    f"<lr:hierarchicalSubject>\n   <rdf:Bag>\n    {USER_KEYWORD_ITEMS}\n   </rdf:Bag>\n  </lr:hierarchicalSubject>"
)
DIGIKAM_SIDECAR = wrap_in_description(
    "<digiKam:TagsList><rdf:Seq><rdf:li>People/Al</rdf:li></rdf:Seq></digiKam:TagsList>"
)
SIDECAR_VARIANTS = [
    EMPTY_SIDECAR.decode(),
    HIERARCHICAL_SIDECAR,
    HIERARCHICAL_SIDECAR.replace("\n", "\r\n"),
    HIERARCHICAL_SIDECAR.replace("rdf:", "r:").replace("xmlns:rdf", "xmlns:r"),
    "\ufeff<?xml version='1.0'?>" + DIGIKAM_SIDECAR + " " * 200,
    wrap_in_description("<!-- <rdf:li>albumd|Red eyes</rdf:li> --><lr:other><![CDATA[</rdf:RDF>]]></lr:other>"),
    f'<RDF xmlns="{RDF}"><Description/></RDF>',
    build_packet(build_array_property("dc:subject", "Blurry", "Al"), build_simple_property("xmp:Rating", 0)).decode(),
    HIERARCHICAL_SIDECAR.replace("lr:note", "xmlns:xap='http://ns.adobe.com/xap/1.0/'\n xap:Rating = '0' lr:note"),
]


def get_list_items(document, property_name):
    return [item.text for item in etree.fromstring(document).iterfind(f".//{{*}}{property_name}/*/{{{RDF}}}li")]


def add_keywords(document, keywords, photo_xmp=EMPTY_SIDECAR):
    return apply_labels(document, Labels(frozenset(keywords)), xmp.parse_packet(photo_xmp))


def add_labels(document, photo_xmp=EMPTY_SIDECAR, **labels):
    return apply_labels(document, Labels(**labels), xmp.parse_packet(photo_xmp))


def get_property_value(document, name):
    return xmp.get_value(xmp.get_descriptions(xmp.parse_packet(document)), name)


@given(
    st.sampled_from(SIDECAR_VARIANTS).map(str.encode),
    st.lists(LABELS_STRATEGY, min_size=1, max_size=3),
    st.sampled_from(SIDECAR_VARIANTS),
)
def test_apply_then_remove_labels_restores_original_bytes(original, history, photo_xmp):
    document, photo_packet = original, xmp.parse_packet(photo_xmp.encode())
    for labels in history:
        document = apply_labels(document, labels, photo_packet)
        actual = set(get_list_items(document, "hierarchicalSubject"))
        assert actual >= {
            *get_list_items(original, "hierarchicalSubject"),
            *(f"albumd|{keyword}" for keyword in labels.keywords),
        }
        assert not actual & {f"albumd|{keyword}" for keyword in set(KEYWORDS[:4]) - labels.keywords}
        assert apply_labels(document, labels, photo_packet) == document
    assert remove_labels(document) == original


def get_immich_keywords(sidecar, photo_xmp):
    """Return the keywords that Immich shows: side-car tags override the photo's, and the first list is used."""
    for property_name in ("TagsList", "hierarchicalSubject"):
        if keyword_paths := get_list_items(sidecar, property_name) or get_list_items(photo_xmp, property_name):
            return {path.replace("|", "/") for path in keyword_paths}
    return set(get_list_items(photo_xmp, "subject"))


def get_darktable_keywords(sidecar):
    return set(get_list_items(sidecar, "hierarchicalSubject") or get_list_items(sidecar, "subject"))


def get_digikam_keywords(sidecar):
    keyword_lists = (
        get_list_items(sidecar, property_name)
        for property_name in ("TagsList", "LastKeywordXMP", "hierarchicalSubject", "subject")
    )
    return {path.replace("|", "/") for path in next(filter(None, keyword_lists), [])}


def make_keyword_packet_strategy(owner):
    names = ("dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList", "MicrosoftPhoto:LastKeywordXMP")
    keyword_lists = st.sets(st.sampled_from(names))
    return keyword_lists.map(
        lambda selected_names: build_packet(
            *(build_array_property(name, f"{owner} {name}") for name in sorted(selected_names))
        )
    )


@settings(max_examples=256)
@given(make_keyword_packet_strategy("side-car"), make_keyword_packet_strategy("photo"))
def test_each_application_shows_existing_and_exported_keywords(sidecar, photo_xmp):
    edited_sidecar = add_keywords(sidecar, {"Red eyes"}, photo_xmp)
    assert get_immich_keywords(edited_sidecar, photo_xmp) >= get_immich_keywords(sidecar, photo_xmp) | {
        "albumd/Red eyes"
    }
    assert get_digikam_keywords(edited_sidecar) >= get_digikam_keywords(sidecar) | {"albumd/Red eyes"}
    assert get_darktable_keywords(edited_sidecar) >= get_darktable_keywords(sidecar) | {"albumd|Red eyes"}
    assert remove_labels(edited_sidecar) == sidecar


def test_choice_is_written_to_each_applications_property():
    rejected_sidecar, picked_sidecar = (
        add_labels(EMPTY_SIDECAR, choice="reject", rating=1),
        add_labels(EMPTY_SIDECAR, choice="pick", rating=3),
    )
    names = "xmp:Rating", "digiKam:PickLabel", "xmpDM:pick", "xmpDM:good"
    assert [get_property_value(rejected_sidecar, name) for name in names] == ["-1", "1", "-1", "False"]
    assert [get_property_value(picked_sidecar, name) for name in names] == ["3", "3", "1", "True"]
    assert get_list_items(rejected_sidecar, "hierarchicalSubject") + get_list_items(
        picked_sidecar, "hierarchicalSubject"
    ) == [
        "albumd|Rejected",
        "albumd|Picked",
    ]


def test_user_rating_and_pick_label_are_preserved():
    user_sidecar = build_packet(build_simple_property("xmp:Rating", 4), build_simple_property("digiKam:PickLabel", 2))
    edited_sidecar = add_labels(user_sidecar, choice="reject")
    assert [get_property_value(edited_sidecar, name) for name in ("xmp:Rating", "digiKam:PickLabel", "xmpDM:pick")] == [
        "4",
        "2",
        None,
    ]
    assert get_property_value(add_labels(EMPTY_SIDECAR, photo_xmp=user_sidecar, choice="reject"), "xmp:Rating") is None

    rerated_sidecar = add_labels(EMPTY_SIDECAR, rating=3).replace(b">3<", b">5<")
    assert (
        get_property_value(add_labels(rerated_sidecar, rating=2), "xmp:Rating")
        == get_property_value(remove_labels(rerated_sidecar), "xmp:Rating")
        == "5"
    )


def test_labels_are_recognised_after_exiftool_rewrites_sidecar(exiftool, tmp_path):
    path = tmp_path / "a.xmp"
    path.write_bytes(
        add_labels(
            build_packet(build_array_property("dc:subject", "Blurry")), keywords={"Blurry", "Red eyes"}, choice="reject"
        )
    )
    exiftool("-api", "Compact=Shorthand,OneDesc", "-Subject+=Red eyes", "-Subject+=albumd", "-Label=Blue", path)
    rewritten_sidecar = path.read_bytes()
    assert add_labels(rewritten_sidecar, keywords={"Blurry", "Red eyes"}, choice="reject") == rewritten_sidecar
    cleared_sidecar = remove_labels(rewritten_sidecar)
    assert xmp.get_property_names(xmp.parse_packet(cleared_sidecar)) == {
        xmp.qualify_name("dc:subject"),
        xmp.qualify_name("xmp:Label"),
    }
    assert get_list_items(cleared_sidecar, "subject") == ["Blurry"]


@pytest.mark.parametrize(
    "document",
    [wrap_in_description("<lr:hierarchicalSubject><rdf:Bag /></lr:hierarchicalSubject>"), f'<RDF xmlns="{RDF}"/>'],
)
def test_keyword_is_added_to_self_closing_element(document):
    assert get_list_items(add_keywords(document.encode(), {"Red eyes"}), "hierarchicalSubject") == ["albumd|Red eyes"]


@pytest.mark.parametrize(
    "document",
    [
        b"",
        HIERARCHICAL_SIDECAR[:-20].encode(),
        HIERARCHICAL_SIDECAR.encode("utf-16"),
        b"<html/>",
        b"<a>" * 5000 + b"</a>" * 5000,
        b'<!DOCTYPE x [<!ENTITY e "text">]>' + HIERARCHICAL_SIDECAR.encode(),
        wrap_in_description("<lr:hierarchicalSubject>Trips</lr:hierarchicalSubject>").encode(),
    ],
    ids=["empty", "truncated", "UTF-16", "not XMP", "deep", "entities", "not a list"],
)
def test_unsupported_document_raises_value_error(document):
    with pytest.raises(ValueError, match=r"^its? "):
        add_keywords(document, {"Red eyes"})


def test_real_sidecars_gain_keywords_and_keep_other_tags(data_directory, tmp_path, read_tags):
    originals = sorted((data_directory / "formats").rglob("*.xmp"))
    assert originals
    for path in originals:
        edited_sidecar = add_keywords(path.read_bytes(), set(KEYWORDS))
        (tmp_path / path.name).write_bytes(edited_sidecar)
        assert add_keywords(edited_sidecar, set()) == path.read_bytes()
    for expected, actual in zip(
        read_tags(*originals), read_tags(*(tmp_path / path.name for path in originals)), strict=True
    ):
        flat_keywords = list(expected.get("XMP:XMP-dc:Subject", []))
        expected.setdefault("XMP:XMP-lr:HierarchicalSubject", flat_keywords).extend(
            f"albumd|{keyword}" for keyword in KEYWORDS
        )
        actual.pop("XMP:XMP-albumd:Exported", None)
        expected.get("XMP:XMP-digiKam:TagsList", []).extend(f"albumd/{keyword}" for keyword in KEYWORDS)
        assert actual == expected
