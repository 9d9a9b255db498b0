"""Where a response names an answer: in full, in short, or in other word order."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import regex

from ..wording import word_set
from .values import MONTHS
from .words import FUNCTION_WORDS, Word, Words, split_words, without_article

# Nouns that say what kind of thing a name is, and can be added or left off: the Nile is the Nile River.
_KINDS = word_set(
    "river lake sea ocean bay gulf strait canal island isle peninsula mountain mount range desert "
    "valley fall city town county state province region district territory republic kingdom empire "
    "dynasty family park street road avenue bridge tower castle palace cathedral church abbey temple "
    "stadium station airport university college school company corporation inc ltd group motor record "
    "studio party club fc team band award prize cup trophy championship game language people tribe war "
    "act treaty system"
)
# Words that make another name of the one that they stand before: New York is not York.
_QUALIFIERS = word_set(
    "new north south east west northern southern eastern western central equatorial upper lower latin "
    "non anti united pre post neo before after early mid late jr sr left right"
)
_EMPTY_WORDS = FUNCTION_WORDS | word_set("approximately around roughly nearly every some")
_FEW_ANSWERS = 4
_SHARE_OF_A_PHRASE = 0.6
_LONGEST_NAME = 6  # words


def wordings(answer: str) -> list[Words]:
    """The answer as written, without its brackets, and each side of an "or"."""
    bare = regex.sub(r"""\([^()]*\)|\[[^\[\]]*\]|(?<=\w )"[^"]*"(?= \w)""", " ", answer)
    forms = [answer, bare]
    if len(sides := regex.split(r",? or ", bare)) == 2:
        forms += sides
    # "Tucson, Arizona" and "Robert Kennedy, who was ..." say more about one thing. A list has more commas.
    if about := regex.fullmatch(r"([^,\d]{3,}), (?:(?:who|which) .*|(?:(?! and )[^,\d&])+)", bare):
        forms.append(about[1])
    return [words for form in dict.fromkeys(forms) if (words := without_article(split_words(form)))]


class Finder:
    """Looks for answers in one response to one question. A mention is a range of the response's words."""

    def __init__(self, question: str, response: str) -> None:
        self.asked, self.said = split_words(question), split_words(response)
        self.asked_stems = set(_stems(self.asked))
        self._first_place = {word.stem: at for at, word in reversed(list(enumerate(self.said)))}
        self._question = "".join(map(_by_stem, self.asked))
        self._news = self.telling(self.said)

    def mentions(self, answers: Sequence[str]) -> list[range]:
        """In order. Of two that start together, such as "Guinea" and "Guinea Bissau", the longer is first."""
        keys = [key for answer in answers for key in wordings(answer)]
        stems = [set(_stems(key)) for key in keys]
        found: set[range] = set()
        for key in keys:
            full = list(self.in_full(key))
            found.update(span for span in full if not self._is_within_a_name(span, key))
            if full:
                continue
            found.update(self._scattered(key))
            for short in self._short_forms(key):
                # Among many aliases some are junk, so a part of one counts only if several share it.
                sharing = sum(short[-1].stem in other for other in stems)
                if len(answers) <= _FEW_ANSWERS or sharing >= len(keys) / 3:
                    found.update(span for span in self.in_full(short) if self._stands_for(span, key))
        return sorted(found, key=lambda span: (span.start, -span.stop))

    def in_full(self, key: Words) -> Iterator[range]:
        """Spaces do not count: "Milkyway" is the "Milky Way", and "RJ Mitchell" is "R. J. Mitchell"."""
        for spelt in (_by_stem, _unspaced):
            pieces, wanted = list(map(spelt, self.said)), "".join(map(spelt, key))
            text, offset = "".join(pieces), -1
            places = {start: at for at, start in enumerate(accumulate(map(len, pieces), initial=0))}
            while (offset := text.find(wanted, offset + 1)) >= 0:
                if offset in places and (end := offset + len(wanted)) in places:
                    if not self._is_everyday_word(span := range(places[offset], places[end]), key):
                        yield span
                    offset = end - 1

    def telling(self, words: Words) -> Words:
        """Those that say something which the question did not."""
        return tuple(word for word in _content(words) if word.stem not in self.asked_stems)

    def repeats(self, words: Words) -> bool:
        return "".join(map(_by_stem, words)) in self._question

    def _asks(self, *stems: str) -> bool:
        return not self.asked_stems.isdisjoint(stems)

    def _is_everyday_word(self, span: range, key: Words) -> bool:
        """The key "A" is not the article, "IN" not the preposition, and "1" not "one of" or "the first"."""
        first, after = self.said[span.start], self.said[span.stop : span.stop + 1]
        if len(key) == 1 and first.is_number:
            is_pronoun = first.text.casefold() == "one" and _stems(after) == ["of"]
            is_ordinal = first.text.casefold().endswith(("st", "nd", "rd", "th"))
            return is_pronoun or (is_ordinal and key[0].text.isdigit() and len(self.said) > 3)
        if not all(word.form in FUNCTION_WORDS for word in key):
            return False
        opens_sentence = span.start == 0 or bool(regex.search(r"[.!?\n]", first.gap))
        goes_on = any(word.gap == " " and word.form != "is" for word in after)
        return not first.is_capitalized or (opens_sentence and goes_on and first.text.istitle())

    def _scattered(self, key: Words) -> Iterator[range]:
        """All of a list, or most of a phrase with all of its names, numbers and denials, in any order."""
        is_list = len(key) > _LONGEST_NAME or any(word.form == "and" or "," in word.gap for word in key)
        is_phrase = sum(not (word.is_capitalized or word.is_number) for word in _content(key)) >= 2
        telling = self.telling(key)
        places = [self._first_place[word.stem] for word in telling if word.stem in self._first_place]
        missing = tuple(word for word in telling if word.stem not in self._first_place)
        is_vital = any(word.is_number or word.is_capitalized or _is_needed(word) for word in missing)
        # In a terse answer a new word has taken the missing one's place: "white blood cells" for "red".
        is_altered = len(places) < len(self._news) <= len(telling)
        has_most = len(places) >= _SHARE_OF_A_PHRASE * len(telling) and not (is_altered or is_vital)
        if places and "no" not in _stems(missing) and (has_most if is_phrase else is_list and not missing):
            yield range(min(places), max(places) + 1)

    def _short_forms(self, key: Words) -> list[Words]:
        """Never without a word such as "South" or "before", which would name another thing."""
        # The kind is spare in "Lake Erie" and "Erie lake", but not in "sea lion".
        spare = {word for word in key if word.stem in _KINDS and (word.is_capitalized or word is key[-1])}
        core = tuple(word for word in self.telling(key) if word not in spare)
        forms = [core] if len(_content(key)) == 1 or [word.is_number for word in core] != [True] else []
        if not (spare or key[-1].is_number) and all(w.is_capitalized and "," not in w.gap for w in key):
            forms.append(self.telling(key[-1:]))  # a surname
        if self._news and self._is_enough(self._news, key):
            forms.append(self._news)
        needed = {word.stem for word in key if _is_needed(word)}
        return [form for form in forms if needed < set(_stems(form))]

    def _is_enough(self, said: Words, key: Words) -> bool:
        """Whether a response that is nothing but a part of the key leaves out only detail."""
        content = _content(key)
        stems, wanted = _stems(said), _stems(content)
        opens, ends = stems == wanted[: len(said)], stems == wanted[-len(said) :]
        if len(said) >= len(content) or not (opens or ends) or _KINDS.issuperset(stems):
            return False
        if any(word.form in MONTHS for word in key) and content[-1].is_number:
            return len(said) > 1 or (ends and not self._asks("date", "day", "birthday", "month"))
        if any(word.form == "and" for word in key) or sum(word.is_number for word in key) > 1:
            return False
        if opens and said[0].is_number:  # "5 feet", or "1998 World Series"
            return not content[-1].is_capitalized or self._asks("year", "when")
        if opens:
            rest = content[len(said) :]
            is_address = self._asks("where") and "," in rest[0].gap
            adds_detail = len(said) >= max(2, len(rest)) and not rest[-1].is_number
            return is_address or (adds_detail and not self._asks("who"))
        # As "Bulls" is of "Chicago Bulls".
        is_plain = not any(word.form in ("of", "no") or "," in word.gap or word.is_number for word in key)
        return is_plain and (key[-1].is_capitalized or len(said) > 1)

    def _name_around(self, span: range) -> tuple[Words, Words]:
        """The capitalized words that join it, before and after."""
        start = span.start
        while start > max(span.start - _LONGEST_NAME, 0):
            word, before = self.said[start], self.said[start - 1]
            is_initial = len(before.form) == 1 and word.gap.strip() == "."
            is_name = word.follows_closely and before.form not in FUNCTION_WORDS
            if not (before.is_capitalized and (is_initial or is_name)):
                break
            start -= 1
        after = (word for word in self.said[span.stop : span.stop + 1] if word.follows_closely)
        return self.said[start : span.start], tuple(word for word in after if word.is_capitalized)

    def _stands_for(self, span: range, key: Words) -> bool:
        """As "M. Twain" does for "Mark Twain". "Shania Twain" does not, nor "Victoria Falls" for the lake."""
        before, after = self._name_around(span)
        spare = _KINDS - {"city"} if _KINDS.isdisjoint(_stems(key)) else frozenset()
        return all(
            word.stem in spare
            or any(word.form.startswith(own.form) or own.form.startswith(word.form) for own in key)
            for word in self.telling(before + after)
        )

    def _is_within_a_name(self, span: range, key: Words) -> bool:
        """As "Paris" is in "Paris Hilton", and "York" in "New York"."""
        first, previous = self.said[span.start], self.said[span.start - 1]
        if first.is_number:
            return False
        is_qualified = span.start and first.follows_closely and previous.form in _QUALIFIERS
        if is_qualified and previous.stem not in self.asked_stems:
            return previous.is_capitalized or first.gap == "-" or len(self.said) == len(span) + 1
        if len(key) > 1 or not first.is_capitalized or key[0].text.islower() or self._asks("who", "whose"):
            return False
        spare = _KINDS - {"city"}  # Mexico City is not Mexico
        return not spare.issuperset(_stems(self.telling(self._name_around(span)[1])))


def _is_needed(word: Word) -> bool:
    return word.form in _QUALIFIERS or word.denies


def _by_stem(word: Word) -> str:
    return f" {word.stem} "


def _unspaced(word: Word) -> str:
    return f" {word.form} " if word.is_number else word.form


def _stems(words: Words) -> list[str]:
    return [word.stem for word in words]


def _content(words: Words) -> Words:
    """A letter after the first word counts, as in "vitamin A"."""
    return tuple(
        word
        for at, word in enumerate(words)
        if word.form not in _EMPTY_WORDS or (at and len(word.text) == 1 and word.is_capitalized)
    )
