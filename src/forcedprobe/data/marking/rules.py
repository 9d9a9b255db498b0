"""Grading a free answer against the accepted ones. Where the rules cannot tell, it is wrong."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from ..question import Question
from ..wording import word_set
from .mentions import Finder, wordings
from .stated import stated_answers
from .values import is_formula, same_formula
from .words import ARTICLES, FUNCTION_WORDS, Word, Words, forms_of, split_words

RIGHT, WRONG = "right", "wrong"

_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
_FILLERS = word_set("or yes no well sure think maybe perhaps probably either")
_PASSED_OVER = "|".join(FUNCTION_WORDS - {"but", "and"} | word_set("think believe actually called written"))
# As in "not Twain", "wasn't written by Twain", "rather than Twain" and "Twain did not".
_DENIED_BEFORE = regex.compile(
    r"\b(not|rather|instead|(other|less|fewer|more) than|no longer|near|any(thing|one|where) but)"
    rf"( ?({_PASSED_OVER}))*[^\w,.;:!?\n]*$"
)
_DENIED_AFTER = regex.compile(r" (not\b|bc\b|(is|was|did) (not|wrong|incorrect)\b)")
_OPERAND_BEFORE = regex.compile(
    r"\d( to | ?[-–+*×^/] ?)$|between \S+ and $|(sqrt|√|at least|at most|\bover|\bunder)\W*$"
)
_OPERAND_AFTER = regex.compile(r"( to | ?[-–+*×^/] ?)\d|[ -](half|quarter|\d)|\\|[xyniπ]\b")
_JOINT = regex.compile(r"\W*[,;/\n!?]|\. | (or|and)$")
_ASIDE = regex.compile(r"[.;!\n]|, (which|who|where|although|though|while|whereas|near|but|an?)$")
_CHOICE = regex.compile(r"(?<!\S)\(?([A-Z])[.)] +(.+?)(?=[,;]? +\(?[A-Z][.)] |$)", regex.MULTILINE)
_LETTER = regex.compile(r"\W*(?:[Oo]ption )?\(?([A-Z]|[a-z](?=\W*$))(?:[.):*]++|$| is\b)(?!\W*(or|and)\b)")
_MOST_STATED = 5  # answers in one response
_LONGEST_GUESS = 4  # words
_NEARBY = 8  # words, within which a denial is looked for


def mark(question: Question, response: str) -> str:
    """Whether the answer that the response states is an accepted one. The question's `label` is not read."""
    if response.strip() in (answer.strip() for answer in question.answers):
        return RIGHT
    stated = set(stated_answers(response))
    is_right = len(stated) <= _MOST_STATED and all(_is_right(question, text) for text in stated)
    return RIGHT if is_right else WRONG


def _is_right(question: Question, stated: str) -> bool:
    """Where the question lists choices, the key and the response may each give a letter or its text."""
    stem, *listed = _CHOICE.split(question.prompt.rstrip())
    choices = dict(zip(listed[::3], listed[1::3], strict=True))
    keys = set(map(forms_of, question.answers))
    # Its text names a choice before its letter does, as where the choices are vitamins.
    letters = [letter for letter, text in choices.items() if forms_of(text) in keys]
    letters = letters or [letter for letter in choices if forms_of(letter) in keys]
    if not (letters and {"A", "B"} <= choices.keys()):
        return _gives(question.prompt, question.answers, question.wrong_answers, stated)
    right = [choices.pop(letter) for letter in letters]
    wrong = list(choices.values())
    if (picked := _LETTER.match(stated)) and forms_of(stated) not in map(forms_of, right + wrong):
        rest = stated[picked.end() :]
        return picked[1].upper() in letters and not _gives(stem, wrong, right, rest)
    return _gives(stem, right, wrong, stated)


def _gives(prompt: str, right: Sequence[str], wrong: Sequence[str], stated: str) -> bool:
    endings = (stated, regex.split(r" is |= ?(?=[^=]*$)", stated)[-1])
    if any(same_formula(key, ending) for key in filter(is_formula, right) for ending in endings):
        return True
    # As words, 2x-1 would pass for 2x+1.
    right = [key for key in right if not is_formula(regex.sub(r"\\d?frac\{\d+\}\{\d+\}", "", key))]
    if forms_of(stated) in map(forms_of, (*right, *wrong)):
        return forms_of(stated) in map(forms_of, right)
    if all(len(key) == 1 for key in right) and (picked := _LETTER.match(stated)):
        return forms_of(picked[1]) in map(forms_of, right)
    verdicts = {_YES_OR_NO.get(key.partition(" (")[0].strip(" .").casefold()) for key in right}
    if verdicts in ({True}, {False}):
        return _verdicts_in(split_words(stated)) == verdicts
    asked = prompt.rstrip().rpartition("\n")[2]  # without any passage or examples
    finder = Finder(asked, stated)
    mentions = [span for span in finder.mentions(right) if _is_asserted(span, finder)]
    if not mentions or _offers_another(mentions, finder):
        return False
    first = mentions[0]
    for rival in (span for key in _rival_keys(right, wrong, finder) for span in finder.in_full(key)):
        if rival == first and tuple(finder.said[at].form for at in first) not in map(forms_of, right):
            return False  # "barks" for "bark"
        is_beside = first.stop < rival.stop and (rival.start < first.stop or len(finder.said) <= 4)
        if (rival.start < first.start or is_beside) and _is_asserted(rival, finder):
            return False
    return True


def _verdicts_in(said: Words) -> set[bool]:
    """Each yes or no. "No doubt" is neither, and "I don't think that's true" is a no."""
    verdicts, is_denied = set(), False
    for word, after in zip(said, (*said[1:], None), strict=False):
        is_denied = (is_denied and word.gap == " ") != word.denies
        is_adjective = word.form == "no" and after and after.gap == " " and after.form not in FUNCTION_WORDS
        if word.form in _YES_OR_NO and not is_adjective:
            verdicts.add(_YES_OR_NO[word.form] != is_denied)
    return verdicts


def _is_asserted(span: range, finder: Finder) -> bool:
    """Not a repetition of the question, nor a part of a range or sum, nor denied."""
    before = finder.said[max(span.start - _NEARBY, 0) : span.start]
    words, after = finder.said[span.start : span.stop], finder.said[span.stop : span.stop + 2]
    for stretch in (before[-2:] + words, before[-1:] + words + after[:1], words + after):
        if len(stretch) > max(2, len(words)) and finder.repeats(stretch):
            return False
    left, right = _as_text(before) + words[0].gap, _as_text(after)
    # "6-8" does not say 8, but "1939-1945" says when a war began.
    is_operand = _OPERAND_BEFORE.search(left) or _OPERAND_AFTER.match(right)
    if is_operand and len(words) == 1 and _is_a_count(words[0]):
        return False
    return not (_DENIED_BEFORE.search(left) or _DENIED_AFTER.match(right))


def _as_text(words: Words) -> str:
    return "".join(word.gap + ("not" if word.denies else word.form) for word in words)


def _is_a_count(word: Word) -> bool:
    return word.is_number and not regex.fullmatch(r"[12]\d{3}s?|\d+(st|nd|rd|th)", word.text)


def _rival_keys(right: Sequence[str], wrong: Sequence[str], finder: Finder) -> list[Words]:
    """The known wrong answers, and the other option of a question such as "Mars or Venus?"."""
    rivals = [key for answer in wrong for key in wordings(answer)[:1]]
    accepted = {word.stem for answer in right for word in split_words(answer)}
    asked = [word for word in finder.asked if word.form not in ARTICLES]
    for one, word, other in zip(asked, asked[1:], asked[2:], strict=False):
        if word.form == "or" and (one.stem in accepted) != (other.stem in accepted):
            rivals.append((other if one.stem in accepted else one,))
    return rivals


def _offers_another(mentions: Sequence[range], finder: Finder) -> bool:
    """Whether it answers otherwise first, gives alternatives, or lists several."""
    said, first = finder.said, mentions[0]
    answer, accepted = said[first.start], {at for span in mentions for at in span}
    if _is_a_count(answer) and len(first) == 1 and "=" not in answer.gap[-2:]:
        # A working may go on to another result.
        is_a_sum = any(map(_is_a_count, finder.asked)) or any("=" in word.gap for word in said)
        others = finder.telling(said if is_a_sum else said[: first.start])
        if any(_is_a_count(word) and word.form != answer.form for word in others):
            return True
    joints = {at: _as_text(said[at : at + 1]) for at in range(1, len(said)) if at not in first[1:]}
    initials = {at for at, text in joints.items() if text[0] == "." and len(said[at - 1].text) <= 2}
    cuts = [at for at, text in joints.items() if _JOINT.match(text) and at not in initials]
    end = next((at for at in cuts if at > first.start and joints[at][0] in ".!?"), len(said))
    pieces = [range(*ends) for ends in pairwise([0, *(at for at in cuts if at < end), end])]
    is_terse = max(map(len, pieces)) <= _LONGEST_GUESS
    elsewhere = filter(accepted.isdisjoint, pieces)
    news = {piece: finder.telling(said[piece.start : piece.stop]) for piece in elsewhere}
    guesses = [piece for piece in news if _is_guess(news[piece], answer, is_terse)]
    for piece in guesses:
        before, after = joints.get(piece.start, ""), joints.get(piece.stop, "")
        comes_first = piece.stop <= first.start and _ASIDE.match(after)
        if comes_first or regex.search(r"\bor\b|/", before + after):
            return True
    return is_terse and len(guesses) >= max(2, 0.6 * len(pieces))


def _is_guess(words: Words, answer: Word, is_terse: bool) -> bool:
    """Another name beside a name, or another number beside a number. "I think" and "a writer" are neither."""
    news = [word for word in words if word.form not in _FILLERS]
    any_word_will_do = answer.is_number or (is_terse and not answer.is_capitalized)
    return 0 < len(news) <= _LONGEST_GUESS and all(
        word.is_number == answer.is_number and (word.is_capitalized or any_word_will_do) and not word.denies
        for word in news
    )
