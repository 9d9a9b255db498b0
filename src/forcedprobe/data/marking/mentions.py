"""Where a response names an answer: in full, in other word order, by a surname, or in short."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from .words import FUNCTION_WORDS, MONTHS, Word, listed, split_words, without_article

Words = Sequence[Word]

_TITLES = frozenset(
    listed(
        "sir dame lord lady mr mrs ms dr doctor professor president senator minister general captain "
        "admiral king queen prince princess pope emperor saint jr sr"
    )
)
# Nouns that say what kind of thing a name is, and can be added or left off: the Nile is the Nile River.
_KINDS = frozenset(
    listed(
        "river lake sea ocean bay gulf strait canal island isle peninsula mountain mount range desert "
        "valley fall city town county state province region district territory republic kingdom empire "
        "dynasty family park street road avenue bridge tower castle palace cathedral church abbey temple "
        "stadium station airport university college school company corporation inc ltd group motor record "
        "studio party club fc team band award prize cup trophy championship game language people tribe war "
        "act treaty system"
    )
)
_SPARE_KINDS = _KINDS - {"city"}  # Mexico City is not Mexico
# Words that make another name of the one that they stand before: New York is not York.
_QUALIFIERS = frozenset(
    listed(
        "new north south east west northern southern eastern western central equatorial upper lower latin "
        "non anti united pre post neo"
    )
)
_EMPTY_WORDS = FUNCTION_WORDS | set(listed("approximately around roughly nearly mid early late every some"))
# Words that rule each other out, though a shortened answer may have none of them.
_CONTRASTS = [set(listed(words)) for words in ("early mid late", "jr sr", "left right", "before after")]
_BOUNDS = ("before", "after")
_FEW_ANSWERS = 4
_SHARE_OF_A_PHRASE = 0.6


@dataclass(frozen=True, order=True)
class Span:
    """Of the response's words."""

    start: int
    end: int


def wordings(answer: str) -> list[list[Word]]:
    """The answer as written, without its brackets, and each side of an "or"."""
    bare = regex.sub(r"""\([^()]*\)|\[[^\[\]]*\]|(?<=\w )"[^"]*"(?= \w)""", " ", answer)
    forms = [answer, bare, *_readings_of_date(answer)]
    if len(sides := regex.split(r",? or ", bare)) == 2:
        forms += sides
    # "Tucson, Arizona" and "Robert Kennedy, who was ..." say more about one thing. A list has more commas.
    if about := regex.fullmatch(r"([^,\d]{3,}), (?:(?:who|which) .*|(?:(?! and )[^,\d&])+)", bare):
        forms.append(about[1])
    return [words for form in dict.fromkeys(forms) if (words := without_article(split_words(form)))]


def _readings_of_date(answer: str) -> Iterator[str]:
    """A date in digits, as a spreadsheet writes it. No response gives the unintended reading by luck."""
    if date := regex.fullmatch(r"(\d\d?)[./-](\d\d?)[./-](\d{4})|(\d{4})[./](\d\d?)[./](\d\d?)", answer):
        first, second, year = date.group(1, 2, 3) if date[1] else date.group(5, 6, 4)
        for day, month in ((first, second), (second, first)):
            if 1 <= int(month) <= len(MONTHS):
                yield f"{day} {MONTHS[int(month) - 1]} {year}"


class Finder:
    """Looks for answers in one response to one question."""

    def __init__(self, question: str, response: str) -> None:
        self.asked, self.said = split_words(question), split_words(response)
        self.asked_stems = {word.stem for word in self.asked}
        self._asks_who = self._asks("who", "whom", "whose")
        self._stems = [word.stem for word in self.said]

    def mentions(self, answers: Sequence[str]) -> list[Span]:
        keys = [key for answer in answers for key in wordings(answer)]
        found: set[Span] = set()
        for key in keys:
            found.update(self.in_full(key))
            if self._contradicts(key):
                continue
            is_phrase = sum(not (word.is_capitalized or word.is_number) for word in _content(key)) >= 2
            found.update(self._most_of_phrase(key) if is_phrase else self._reordered(key))
            # Among many aliases some are junk, so a part of one counts only if several share it.
            for span in (*self._by_surname(key), *self._by_core(key), *self._in_short(key)):
                stem = self._stems[span.end - 1]
                sharing = sum(any(word.stem == stem for word in other) for other in keys)
                if len(answers) <= _FEW_ANSWERS or sharing >= len(keys) / 3:
                    found.add(span)
        return sorted(span for span in found if not self._is_within_another_name(span, keys))

    def in_full(self, key: Words) -> Iterator[Span]:
        """Spaces do not count: "Milkyway" is the "Milky Way", and "RJ Mitchell" is "R. J. Mitchell"."""
        wanted = _joined(key)
        for start in (index for index, word in enumerate(self.said) if word.form[0] == key[0].form[0]):
            for end in range(start + 1, min(start + len(key) + 1, len(self.said)) + 1):
                words = self.said[start:end]
                is_same = _stems(words) == _stems(key) or _joined(words) == wanted
                if is_same and not self._is_everyday_word(Span(start, end), key):
                    yield Span(start, end)

    def _contradicts(self, key: Words) -> bool:
        """As "the early 1990s" does "the late 1990s"."""
        wanted, said = {word.form for word in key}, {word.form for word in self.said}
        return any(wanted & words and said & words and not wanted & said & words for words in _CONTRASTS)

    def _is_everyday_word(self, span: Span, key: Words) -> bool:
        """The key "A" is not the article, "IN" not the preposition, and "1" not "one of" or "the first"."""
        first, after = self.said[span.start], self.said[span.end : span.end + 1]
        if all(word.form == "the" for word in self.said[: span.start]) and not after:
            return False
        if len(key) == 1 and first.is_number:
            is_pronoun = first.text.casefold() == "one" and [word.form for word in after] == ["of"]
            return is_pronoun or (first.is_ordinal and key[0].text.isdigit() and len(self.said) > 3)
        if all(word.form in FUNCTION_WORDS for word in key):
            opens_sentence = span.start == 0 or bool(regex.search(r"[.!?\n]", first.gap))
            goes_on = any(word.gap == " " for word in after)
            if opens_sentence and goes_on and first.text.istitle():
                return first.form != "a" or after[0].form != "is"
            return not first.is_capitalized and (goes_on or first.form != "a")
        return False

    def _telling(self, words: Words) -> list[Word]:
        """Those that say something which the question did not."""
        return [word for word in _content(words) if word.stem not in self.asked_stems]

    def _most_of_phrase(self, key: Words) -> Iterator[Span]:
        """Anywhere in the response, but with all of its names, numbers and denials."""
        telling = self._telling(key)
        present = [word for word in telling if word.stem in self._stems]
        vital = [word for word in telling if word.is_number or word.is_capitalized or _is_denial(word)]
        has_most = present and len(present) >= _SHARE_OF_A_PHRASE * len(telling)
        # In a terse answer a new word has taken the missing one's place: "white blood cells" for "red".
        is_altered = len(present) < len(self._telling(self.said)) <= len(telling)
        if has_most and not is_altered and all(word in present for word in vital):
            places = [self._stems.index(word.stem) for word in present]
            yield Span(min(places), max(places) + 1)

    def _reordered(self, key: Words) -> Iterator[Span]:
        """All of a name, date or list, close together."""
        wanted = set(_stems(_content(key)))
        if len(_content(key)) < 2 or not self._telling(key) or not wanted <= set(_stems(_content(self.said))):
            return
        is_list = any(word.form == "and" or "," in word.gap for word in key) and not _has_month(key)
        width = len(self.said) if is_list else len(key) + 2
        takes_middle_names = not any(len(word.form) == 1 or word.stem in _KINDS for word in key)
        for start, stem in enumerate(self._stems):
            window = self._stems[start : start + width]
            if stem in wanted and wanted <= set(window):
                end = start + max(map(window.index, wanted)) + 1
                extra = [word for word in self.said[start:end] if word.stem not in wanted]
                is_joined = any(word.form in ("and", "or") for word in extra)
                is_one_name = not is_joined and (takes_middle_names or not _content(extra))
                if is_list or is_one_name or any(word.is_number for word in key):
                    yield Span(start, end)

    def _by_surname(self, key: Words) -> Iterator[Span]:
        """Such as "Twain" or "M. Twain" for "Mark Twain", but not "Shania Twain"."""
        *given, surname = _without_titles(key)
        is_a_thing = any(word.stem in _KINDS for word in key)
        if not given or is_a_thing or surname.is_number or surname.stem in self.asked_stems:
            return
        is_qualified = not _QUALIFIERS.isdisjoint({given[-1].form, surname.form})
        if not (surname.is_capitalized and given[-1].is_capitalized) or is_qualified:
            return
        if any(word.form in FUNCTION_WORDS - {"a", "i", "will"} or "," in word.gap for word in key):
            return
        for end, word in enumerate(self.said, 1):
            if word.form == surname.form and word.is_capitalized:
                start = self._start_of_name(end - 1)
                names = [name for name in self.said[start : end - 1] if name.form not in _TITLES]
                agreeing = [any(_could_be_one_name(name, other) for other in given) for name in names]
                if all(agreeing) or (agreeing[0] and self._asks_who and len(given) == 1):
                    yield Span(start, end)

    def _start_of_name(self, index: int) -> int:
        while index:
            word, before = self.said[index], self.said[index - 1]
            is_initial = len(before.form) == 1 and word.gap.strip() == "."
            is_name = before.is_capitalized and (is_initial or before.form not in FUNCTION_WORDS)
            if not (is_name and (word.follows_closely or is_initial)):
                break
            index -= 1
        return index

    def _by_core(self, key: Words) -> Iterator[Span]:
        """The key without its titles, its kind of thing, and the words that the question gave."""
        telling = self._telling(_without_titles(key))
        core = [word for word in telling if not _is_spare(word, key)]
        qualifiers = [word for word in key if word.form in _QUALIFIERS]
        is_plain = all(word in core for word in qualifiers) and (core != qualifiers or core == telling)
        # "1975" is short for "in 1975", but not for "before 1975" or "Class of 1975".
        says_more = len(_content(key)) > 1 or key[0].form in _BOUNDS
        is_bare_number = len(core) == 1 and core[0].is_number and says_more
        if core and len(core) < len(key) and is_plain and not is_bare_number:
            yield from (span for span in self.in_full(core) if self._stands_alone(span, key))

    def _in_short(self, key: Words) -> Iterator[Span]:
        """A response that is nothing but a part of the key, where the rest only adds detail."""
        said = self._telling(self.said)
        is_shorter = len(said) < len(_content(key))
        if is_shorter and not all(word.stem in _KINDS for word in said) and self._is_enough(said, key):
            yield Span(self.said.index(said[0]), self.said.index(said[-1]) + 1)

    def _is_enough(self, said: Words, key: Words) -> bool:
        content = _content(key)
        stems, wanted = _stems(said), _stems(content)
        numbers = _stems([word for word in key if word.is_number])
        is_a_year = len(said) == 1 and bool(regex.fullmatch(r"\d{4}", stems[0]))
        if _has_month(key):
            asks_day = self._asks("date", "day", "birthday", "month")
            return set(stems) <= set(wanted) and (len(said) > 1 or (is_a_year and not asks_day))
        if any(word.form == "and" for word in key) or len(numbers) > 1:
            return False
        if is_a_year and stems == numbers and self._asks("year", "when"):  # "1998 World Series"
            return not any(word.form in _BOUNDS for word in key)
        if stems == wanted[: len(said)]:
            rest = content[len(said) :]
            adds_detail = len(said) >= max(2, len(rest)) and not any(word.is_number for word in rest)
            is_unit = said[0].is_number and not any(word.is_capitalized for word in rest)
            is_address = self._asks("where") and "," in rest[0].gap
            return (adds_detail and not self._asks_who) or is_unit or is_address
        if stems != wanted[-len(said) :] or said[-1].is_number:
            return False
        # The key's end, as "Bulls" is of "Chicago Bulls".
        dropped = content[: -len(said)]
        changes = any(word.form in _QUALIFIERS or word.is_number or _is_denial(word) for word in dropped)
        ends_in_its_noun = not any(word.form == "of" or "," in word.gap for word in key)
        is_name = key[-1].is_capitalized and (said[-1].is_capitalized or len(self.said) == 1)
        return ends_in_its_noun and not changes and (is_name or len(said) > 1)

    def _asks(self, *stems: str) -> bool:
        return not self.asked_stems.isdisjoint(stems)

    def _stands_alone(self, span: Span, key: Words) -> bool:
        """In short, "Lake Victoria" may be "Victoria", but not "Victoria Falls"."""
        beside = [*self.said[self._start_of_name(span.start) : span.start], *self._rest_of_name(span)]
        names_a_kind = any(word.stem in _KINDS for word in key)
        return all(word.stem in _KINDS and not names_a_kind for word in self._telling(beside))

    def _rest_of_name(self, span: Span) -> list[Word]:
        after = self.said[span.end : span.end + 1]
        return [word for word in after if word.follows_closely and word.is_capitalized]

    def _is_within_another_name(self, span: Span, keys: Sequence[Words]) -> bool:
        """As "Paris" is in "Paris Hilton", and "York" in "New York"."""
        first, last = self.said[span.start], self.said[span.end - 1]
        known = {word.stem for key in keys for word in key} | self.asked_stems
        if span.start and first.follows_closely:
            before = self.said[span.start - 1]
            is_terse = len(self.said) == span.end - span.start + 1
            is_part = before.is_capitalized or first.gap == "-" or is_terse
            if before.form in _QUALIFIERS and is_part and before.stem not in known and not first.is_number:
                return True
        is_one_name = span.end - span.start == 1 and last.is_capitalized and not last.is_number
        is_common_noun = any(
            len(key) == 1 and key[0].stem == last.stem and key[0].text.islower() for key in keys
        )
        if not is_one_name or is_common_noun:
            return False
        return any(
            word.stem not in known | _SPARE_KINDS | _TITLES | FUNCTION_WORDS
            and not (self._asks_who and any(len(key) == 1 and key[0].stem == last.stem for key in keys))
            for word in self._rest_of_name(span)
        )


def _stems(words: Words) -> list[str]:
    return [word.stem for word in words]


def _content(words: Words) -> list[Word]:
    """A letter after the first word counts, as in "vitamin A"."""
    return [
        word
        for index, word in enumerate(words)
        if word.form not in _EMPTY_WORDS or (index and len(word.text) == 1 and word.is_capitalized)
    ]


def _is_spare(word: Word, key: Words) -> bool:
    """As in "Lake Erie" and "Erie lake", but not in "sea lion"."""
    return word.stem in _SPARE_KINDS and (word.is_capitalized or word is key[-1])


def _without_titles(words: Words) -> list[Word]:
    """A title comes before a name, so Stephen King has none."""
    name = [word for word in words if word.form not in ("jr", "sr")] or list(words)
    return [word for word in name[:-1] if word.form not in _TITLES] + name[-1:]


def _joined(words: Words) -> str:
    return "".join(f" {word.form} " if word.is_number else word.form for word in words)


def _has_month(words: Words) -> bool:
    return any(word.form in MONTHS for word in words) and any(word.is_number for word in words)


def _is_denial(word: Word) -> bool:
    return word.form in ("no", "not", "never", "without", "nothing") or word.form.endswith("n't")


def _could_be_one_name(first: Word, second: Word) -> bool:
    """An initial, or a short form such as "Jim" for "Jimmy"."""
    short, long = sorted((first.form, second.form), key=len)
    return long.startswith(short)
