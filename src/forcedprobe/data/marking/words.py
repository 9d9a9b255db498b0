"""Text as words that compare equal whatever their case, accents or way of writing a number."""

import unicodedata
from functools import lru_cache
from typing import NamedTuple

import regex

from ..wording import word_set
from .values import MONTHS, NUMBER, plain_number, with_plain_values

ARTICLES = word_set("a an the")
FUNCTION_WORDS = ARTICLES | word_set(
    "about after also am and are as at be been before being between but by can could did do does during "
    "for from had has have he her him his how i if in into is it its me my near of on or our she so "
    "than that their them there these they this those to us was we were what when where which who whom "
    "whose why will with would you your 是 的 在 为 叫 有 了"
)
_DENIALS = word_set("not never neither nor cannot unlike except without nicht kein keine pas nao не 不")

_HAN_NUMERALS, _HAN_LINKS = "〇零一二三四五六七八九十百千万億亿两", "是的在为叫有了不"
_LETTER = r"[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}ー]]"
_WORD = regex.compile(
    rf"""(?:(?<![\w)]\s?)-|(?<=\p{{L}}\s)-)?{NUMBER}(?:(?:st|nd|rd|th|'?s|e[-+]?\d\d?)\b)?
    | (?:{_LETTER}\.){{1,9}}{_LETTER}\b\.?             # U.S.A.
    | {_LETTER}+(?:'{_LETTER}+)*(?:\+\+|[+#](?!\w))?  # isn't, C++
    # With no spaces, a word ends where the script or the kind of character changes: 京都 is not in 東京都.
    | [{_HAN_NUMERALS}]+ | [{_HAN_LINKS}] | [\p{{Han}}--[{_HAN_NUMERALS}{_HAN_LINKS}]]+
    | \p{{Hiragana}}+ | [\p{{Katakana}}ー]+ | [&%$£€¥√]""",
    regex.VERBOSE | regex.V1 | regex.IGNORECASE,
)
_ACCENTED = regex.compile(r"[[\p{Latin}’‘−⁄\u00ad\u200b]--\p{ASCII}]", regex.V1)
_KOREAN_ENDING = regex.compile(r"(?<=\p{Hangul}{2})(입니다|이에요|예요|이다|에서|[은는이가을를에의])$")
_ROMAN = "ii iii iv - vi vii viii ix - xi xii xiii xiv xv xvi xvii xviii xix xx"  # V and X are letters too
_SAME_AS = {
    **{numeral: str(value) for value, numeral in enumerate(_ROMAN.split(), 2)},
    **{month[:3]: month for month in MONTHS[1:]},  # Jan is a name too
    **{"zero": "0", "none": "0", "one": "1", "first": "1", "two": "2", "second": "2", "sept": "september"},
    **{"&": "and", "%": "percent", "$": "dollar", "£": "pound", "€": "euro", "¥": "yen"},
    **{"st": "saint", "mt": "mount", "km": "kilometer", "kg": "kilogram", "ft": "feet", "ave": "avenue"},
    **{"jnr": "jr", "junior": "jr", "snr": "sr", "senior": "sr", "bce": "bc", "ce": "ad"},
    **{"wwi": "world war 1", "wwii": "world war 2", "ww": "world war", "ussr": "soviet union"},
    **{"usa": "united states", "US": "united states", "uk": "united kingdom"},
    **{"a.m.": "ante-meridiem", "p.m.": "post-meridiem"},
}


class Word(NamedTuple):
    text: str  # as written, but for a number's digits
    form: str  # in lower case, and a number in plain digits
    stem: str
    gap: str  # what stands between it and the word before

    @property
    def is_number(self) -> bool:
        return self.form.lstrip("-")[:1].isdigit()

    @property
    def is_capitalized(self) -> bool:
        return self.text[0].isupper()

    @property
    def denies(self) -> bool:
        return self.form in _DENIALS or self.form.endswith("n't")

    @property
    def follows_closely(self) -> bool:
        """No punctuation parts it from the word before."""
        return self.gap in (" ", "-", "' ")


Words = tuple[Word, ...]


@lru_cache(maxsize=256)
def split_words(text: str) -> Words:
    from anyascii import anyascii  # here, so that measuring runs on a machine without it

    # NFKC alone would make 22 of 2², and 21/2 of 2½.
    text = regex.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", regex.sub(r"(?<=\d)(?=[²³⁴-⁹])", "^", text))
    text = _ACCENTED.sub(lambda match: anyascii(match[0]), unicodedata.normalize("NFKC", text))
    text = with_plain_values(regex.sub(r"\*\*|[\u0300-\u036f]|\p{Cs}| (?= )", "", text))
    words: list[Word] = []
    end = 0
    for match in _WORD.finditer(text):
        gap, end = text[end : match.start()], match.end()
        is_regnal = match[0] in "Ii" and words and gap == " " and _is_regnal(words[-1], text[end : end + 9])
        for form in ["1"] if is_regnal else _form(match[0]).split():
            words.append(Word(match[0], form, _stem(form), gap))
            gap = " "
    return tuple(words)


def forms_of(text: str) -> tuple[str, ...]:
    """The forms of the words after any opening article. An article alone, such as the key "A", is kept."""
    return tuple(word.form for word in without_article(split_words(text))) or (text.strip(),)


def without_article(words: Words) -> Words:
    return words[1:] if len(words) > 1 and words[0].form in ARTICLES and words[1].gap == " " else words


def _is_regnal(before: Word, after: str) -> bool:
    """Whether an "I" is the number in "James I"."""
    is_name = (before.is_capitalized or not after) and before.form not in FUNCTION_WORDS | {"letter"}
    return is_name and not regex.match(r" (think|believe|am|do|don't|guess|know|have|would)\b", after)


@lru_cache(maxsize=2**14)
def _form(text: str) -> str:
    if text.lstrip("-")[0].isdigit():
        return plain_number(regex.sub(r"st$|nd$|rd$|th$|:00$|'", "", text.casefold()))
    form = text.replace(".", "").casefold()
    form = form if form.endswith("n't") else form.removesuffix("'s").replace("'", "")
    return _SAME_AS.get(text) or _SAME_AS.get(text.replace(".", "")) or _SAME_AS.get(form, form)


@lru_cache(maxsize=2**14)
def _stem(form: str) -> str:
    """The singular. A stemmer would take "magnet" for "magnetized"."""
    stem = _KOREAN_ENDING.sub("", form)
    if len(stem) < 4 or not stem.isalpha():
        return stem
    return regex.sub(r"(?<=ch|sh|x|ss|o)es$|(?<![su])s$", "", regex.sub(r"(?<=..)ies$", "y", stem))
