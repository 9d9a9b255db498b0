"""Keyword spans, in characters and in tokens."""

from unittest.mock import Mock

import pytest
from families import word_tokenizer
from hypothesis import example
from hypothesis import strategies as st
from seeded import given, settings

from forcedprobe.data.tokens import token_positions, tokenize
from forcedprobe.data.wording import character_spans

any_text = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
keywords = any_text.map(str.strip).filter(bool)


@pytest.mark.parametrize(
    ("prompt", "keyword", "found"),
    [
        ("The USE of a US bus", "US", [(13, 15)]),
        ("US, us and US", "US", [(0, 2), (11, 13)]),
        ("Us and us", "US", [(0, 2), (7, 9)]),
        ("USE it for us", "US", [(11, 13)]),
        ("In C++ or C", "C++", [(3, 6)]),
        ("a.c abc", "a.c", [(0, 3)]),
        ("150 or 15", "15", [(7, 9)]),
        ("café cafe\u0301 cafe", "cafe", [(11, 15)]),
        ("Die Straße", "STRASSE", [(4, 10)]),
        ("我在北京工作", "北京", [(2, 4)]),
        ("no no no", "no no", [(0, 5), (3, 8)]),
        ("a b", " ", []),
        ("a b", "c", []),
    ],
)
def test_every_whole_word_matches_in_exact_case_if_it_can(prompt, keyword, found):
    assert character_spans(prompt, keyword) == found


def positions(prompt, keyword, tokenizer=None):
    ids, offsets = tokenize(prompt, tokenizer or word_tokenizer())
    return ids, offsets, sorted(token_positions([keyword], prompt, offsets))


@settings(max_examples=50)
@given(any_text, keywords, any_text)
@example("İ ß", "👩‍⚕️", "é")
def test_a_keyword_is_found_under_any_text_and_its_tokens_spell_it(before, keyword, after):
    prompt = f"{before} {keyword} {after}"
    spans = character_spans(prompt, keyword)
    assert (len(before) + 1, len(before) + 1 + len(keyword)) in spans
    assert {prompt[start:end] for start, end in spans} == {keyword}

    ids, offsets, found = positions(prompt, keyword)
    assert keyword in word_tokenizer().decode([ids[at] for at in found])
    for first, last in (offsets[at] for at in found):
        assert any(first < end and last > start for start, end in spans)


@given(any_text, keywords)
def test_a_keyword_glued_to_any_text_gives_spans_that_spell_it(text, keyword):
    prompt = f"{text}{keyword}{text} {keyword}"
    assert {prompt[start:end] for start, end in character_spans(prompt, keyword)} == {keyword}


@pytest.mark.parametrize("is_fast", [False, True], ids=["no offsets", "offsets with no width"])
@pytest.mark.parametrize(
    ("prompt", "keyword"),
    [
        ("The patient takes xyzarin in the bank", "xyzarin"),
        ("The patient is in the bank", "in the bank"),
        ("QZ has a QZE of the QZ", "QZ"),
        ("Dial 911 or 9110", "911"),
        ("A café in Zürich", "zürich"),
        ("我在北京工作", "北京"),
    ],
)
def test_decoding_stands_in_for_offsets(prompt, keyword, is_fast):
    def without_widths(text, **options):
        tokens = word_tokenizer()(text, **options)
        return {**tokens, "offset_mapping": [(start, start) for start, _ in tokens.get("offset_mapping", [])]}

    broken = Mock(wraps=word_tokenizer(), side_effect=without_widths, is_fast=is_fast)
    *_, expected = positions(prompt, keyword)
    assert len(expected) > 1
    assert positions(prompt, keyword, broken)[2] == expected
