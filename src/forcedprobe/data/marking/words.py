"""Text as words that compare equal whatever their case, accents or way of writing a number."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

import regex


def listed(words: str) -> list[str]:
    return words.split()


ARTICLES = frozenset({"a", "an", "the"})
FUNCTION_WORDS = ARTICLES | frozenset(
    listed(
        "about after also am and are as at be been before being between but by can could did do does during "
        "for from had has have he her him his how i if in into is it its me my near of on or our she so "
        "than that their them there these they this those to us was we were what when where which who whom "
        "whose why will with would you your"
    )
)
MONTHS = listed("january february march april may june july august september october november december")

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"  # scripts in which each character counts as a word
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_WORD = regex.compile(
    rf"""(?:(?<![\w)]\s?)-|(?<=\p{{L}}\s)-)?\d+(?:,\d{{3}}(?!\d))*(?:[.:/]\d+)*(?:(?:st|nd|rd|th|'?s)\b)?
    | (?:{_LETTER}\.){{1,}}{_LETTER}\b\.?         # U.S.A.
    | {_LETTER}+(?:'{_LETTER}+)*(?:\+\+|[+#](?!\w))?  # isn't, C++
    | [{_UNSPACED}&%]""",
    regex.VERBOSE | regex.V1 | regex.IGNORECASE,
)
_ACCENTS_AND_DOUBLE_SPACES = regex.compile(r"[\u0300-\u036f\u00ad\u200b]| (?= )")
_ISO_DATE = regex.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b")
_SPELT_ALIKE = {
    regex.compile(r"\b[Mm]inus (?=\d)"): "-",
    regex.compile(r"(?<=\p{Sc}[\d.]+)m\b"): " million",
}
_PLAIN_CHARACTERS = str.maketrans(
    dict(zip("’‘`−⁄øØłŁđĐı", "'''-/oOlLdDi", strict=True)) | {"æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe"}
)
_CARDINALS = listed(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"
)
_ORDINALS = listed(
    "zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth "
    "thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth"
)
_ROMAN = listed("ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx")
_VALUES = [*range(20), *range(20, 100, 10)]
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SAME_AS = {
    **{
        word: str(value)
        for words in (_CARDINALS, _ORDINALS)
        for word, value in zip(words, _VALUES, strict=False)
    },
    **{numeral: str(value) for value, numeral in enumerate(_ROMAN, 2) if len(numeral) > 1},
    **{month[:3]: month for month in MONTHS if month != "january"},  # Jan is a name too
    **{"&": "and", "%": "percent", "st": "saint", "mt": "mount", "ave": "avenue", "blvd": "boulevard"},
    **{"sept": "september", "km": "kilometer", "kg": "kilogram", "ft": "feet", "grey": "gray"},
    **{"jnr": "jr", "junior": "jr", "snr": "sr", "senior": "sr", "bce": "bc", "ce": "ad", "none": "0"},
}
_ABBREVIATED = {
    "wwi": "world war 1",
    "wwii": "world war 2",
    "ww": "world war",
    "usa": "united states",
    "uk": "united kingdom",
    "ussr": "soviet union",
}


@dataclass(frozen=True)
class Word:
    text: str  # as written
    form: str  # in lower case, and a number in plain digits
    gap: str  # what stands between it and the word before

    @property
    def stem(self) -> str:
        return _stem(self.form)

    @property
    def is_number(self) -> bool:
        return self.form.lstrip("-")[:1].isdigit()

    @property
    def is_ordinal(self) -> bool:
        return self.text.casefold() in _ORDINALS

    @property
    def is_capitalized(self) -> bool:
        return self.text[0].isupper()

    @property
    def follows_closely(self) -> bool:
        """No punctuation parts it from the word before."""
        return self.gap in (" ", "-", "' ")


def split_words(text: str) -> list[Word]:
    decomposed = unicodedata.normalize("NFKD", text).translate(_PLAIN_CHARACTERS)
    plain = unicodedata.normalize("NFC", _ACCENTS_AND_DOUBLE_SPACES.sub("", decomposed))
    plain = _ISO_DATE.sub(_spelt_date, plain)
    for pattern, spelt in _SPELT_ALIKE.items():
        plain = pattern.sub(spelt, plain)
    words: list[Word] = []
    end = 0
    for match in _WORD.finditer(plain):
        gap, end = plain[end : match.start()], match.end()
        form = _form(match[0])
        if form == "i" and words and gap == " " and _is_regnal(words[-1], plain[end:]):
            form = "1"
        first, *rest = _ABBREVIATED.get("usa" if match[0].replace(".", "") == "US" else form, form).split()
        words += [Word(match[0], first, gap), *(Word(match[0], more, " ") for more in rest)]
    return list(_with_whole_numbers(words))


def words_of(text: str) -> tuple[str, ...]:
    """The forms of the words after any opening article. An article alone, such as the key "A", is kept."""
    return tuple(word.form for word in without_article(split_words(text))) or (text.strip(),)


def without_article(words: list[Word]) -> list[Word]:
    return words[1:] if len(words) > 1 and words[0].form in ARTICLES and words[1].gap == " " else words


def _spelt_date(match: regex.Match) -> str:
    return f"{int(match[3])} {MONTHS[int(match[2]) - 1]} {match[1]}"


def _is_regnal(before: Word, after: str) -> bool:
    """Whether an "I" is the number in "James I"."""
    is_name = (before.is_capitalized or not after) and before.form not in FUNCTION_WORDS | {"letter"}
    return is_name and not regex.match(r" (think|believe|am|do|don't|guess|know|have|would)\b", after)


@lru_cache(maxsize=2**14)
def _form(text: str) -> str:
    form = text.casefold()
    if number := regex.fullmatch(r"(-?[\d,]+(?:\.\d+)?)(?:st|nd|rd|th|:00)?", form):
        return _digits(Decimal(number[1].replace(",", "")))
    if form.lstrip("-")[0].isdigit():
        return form.replace("'", "")
    form = form.replace(".", "")
    form = form if form.endswith("n't") else form.removesuffix("'s").replace("'", "")
    return _SAME_AS.get(form, form)


@lru_cache(maxsize=2**14)
def _stem(form: str) -> str:
    """Without the endings and doubled letters in which two spellings of one answer differ."""
    if len(form) < 4 or not form.isalpha():
        return form
    stem = regex.sub(r"(?<=...)iz(?=e|ing|ation)", "is", form)
    stem = regex.sub(r"(?<=..)ies$", "y", stem)
    stem = regex.sub(r"(?<=ch|sh|x|ss|o)es$|(?<![su])s$", "", stem)
    stem = regex.sub(r"(?<=....)(ing|ed)$", "", stem)
    stem = regex.sub(r"(?<=...)our$", "or", regex.sub(r"(?<=..[tb])re$", "er", stem))
    return regex.sub(r"(.)\1", r"\1", stem) if len(stem) > 5 else stem


def _digits(number: Decimal) -> str:
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _with_whole_numbers(words: list[Word]) -> Iterator[Word]:
    """One word for "twenty-one", "two hundred and six" or "1.5 million"."""
    start = 0
    while start < len(words):
        word = words[start]
        value, length = (
            _number_at(words, start) if word.is_number or word.form in _SCALES else (Decimal(0), 0)
        )
        if length:
            written = " ".join(part.text for part in words[start : start + length])
            word = replace(word, text=written, form=_digits(value))
        yield word
        start += length or 1


def _number_at(words: list[Word], start: int) -> tuple[Decimal, int]:
    """Its value, and how many words it takes: none if no number starts there."""
    total = part = Decimal(0)  # part is what has come since the last "thousand" or "million"
    room, length = Decimal("Infinity"), 0  # a word that is added must be below `room`
    for index in range(start, len(words)):
        word = words[index]
        is_spelt = word.text.casefold() in (*_CARDINALS, *_ORDINALS)
        if length and not word.follows_closely:
            break
        if scale := _SCALES.get(word.form):
            part, room = (part or Decimal(1)) * scale, Decimal(scale)
            if scale > 100:
                total, part = total + part, Decimal(0)
        elif regex.fullmatch(r"-?\d+(\.\d+)?", word.form) and (not length or is_spelt):
            if (value := Decimal(word.form)) >= room:
                break
            part, room = part + value, Decimal(10 if is_spelt and value >= 20 else 0)
        elif word.form == "and" and length and room >= 100:
            continue
        else:
            break
        length = index - start + 1
    return total + part, length
