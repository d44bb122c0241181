"""A language as a chain of classes: its letters without their case, and groups of symbols."""

import functools
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import corpus
from candidates import LATIN, Language, characters
from corpus import Weights
from symbols import CONTROLS, DIGITS, GROUP_OF, GROUPS, RARE, RARE_RATE

# Classes of letters that are not one letter.
EDGE, VOWEL, CONSONANT, MARK, ALIEN = " ", "vowel", "consonant", "mark", "alien"

# A rarer letter shares a class with others.
OWN_CLASS_RATE = 1.5e-4

# The share of a language's letters that come from other languages of its script, as in names.
FOREIGN_RATE = 6e-4
UNSEEN_RATE = 2e-7
UNSEEN_MARK_RATE = 3e-4

# Rare characters come in bursts: few texts have a bullet, and those have many. So a value pays
# once for having one, and then for each as if it were this common.
SYMBOL_IN_USE = 0.02
LETTER_IN_USE = 6e-4
MAX_BURST = 1000

# How often the script changes within a word, and how many words are in another script.
ALIEN_NEIGHBOUR = 1e-4
ALIEN_WORD = 0.03

# As many letters as the counts of pairs are trusted like.
SAMPLE_LETTERS = 200_000

# Letters that old text spells with what its encoding has.
SPELLINGS = str.maketrans("șțیکۀ", "şţيكه")
TONES = "\u0300\u0301\u0303\u0309\u0323"

NO_CASE, LOWER, UPPER = range(3)


def fold(character: str) -> str:
    return ("i" if character == "İ" else character.lower()).translate(SPELLINGS)


def is_letter(character: str) -> bool:
    category = unicodedata.category(character)
    return category in ("Ll", "Lu", "Lo", "Mn") and character not in "ªºµƒ" or character in "ๆـ"


@functools.cache
def script_of(letter: str) -> str:
    return "LATIN" if letter in TONES else unicodedata.name(letter, "?").split()[0]


def case_of(character: str) -> int:
    if not is_letter(character) or character == "ß":
        return NO_CASE
    return UPPER if character.isupper() else LOWER if character.islower() else NO_CASE


def kind_of(letter: str) -> str:
    if letter == EDGE:
        return EDGE
    if unicodedata.category(letter) == "Mn":
        return MARK
    is_vowel = unicodedata.normalize("NFD", letter)[0] in "aeiouyæøœı"
    return VOWEL if is_vowel else CONSONANT


def spellings(word: str, language: Language) -> list[str]:
    if language.style == "visual":
        return [word[::-1]]
    if language.name == "el/upper":
        # Greek capitals carry no accent.
        bare = unicodedata.normalize("NFD", word).replace("\u0301", "").replace("ς", "σ")
        return [unicodedata.normalize("NFC", bare)]
    if language.locale == "vi":
        # windows-1258 has few vowels with a tone, and writers differ in whether they use those.
        def split(letter: str) -> str:
            parts = unicodedata.normalize("NFD", letter)
            base = unicodedata.normalize("NFC", "".join(c for c in parts if c not in TONES))
            return base + "".join(c for c in parts if c in TONES)

        whole = "".join(c if c in characters("1258") else split(c) for c in word)
        return [whole, "".join(map(split, word))]
    return [word.translate(SPELLINGS)]


def normalized(weights: Weights) -> Weights:
    total = math.fsum(weights.values())
    return {key: weight / total for key, weight in weights.items()}


@functools.cache
def pair_rates(language: Language) -> Weights:
    """The share of each pair of neighbours, with EDGE around words."""
    pairs: Weights = defaultdict(float)
    for word, weight in corpus.words(language.locale).items():
        if all(script_of(letter) == language.script for letter in word):
            for spelling in spellings(word, language):
                padded = EDGE + spelling + EDGE
                for at in range(len(padded) - 1):
                    pairs[padded[at : at + 2]] += weight
    return normalized(pairs)


def letter_rates(language: Language) -> Weights:
    rates: Weights = defaultdict(float)
    for pair, rate in pair_rates(language).items():
        rates[pair[0]] += rate
    return rates


@functools.cache
def foreign_letters() -> Weights:
    """Accented Latin letters, by their use in all languages."""
    rates: Weights = defaultdict(float)
    for language in LATIN:
        for letter, rate in letter_rates(language).items():
            if not letter.isascii() and letter not in TONES:
                rates[letter] += rate * 2**-language.rarity
    return normalized(rates)


class Chain:
    """The chance of each class after each class, and of each character within its class."""

    def __init__(self, language: Language) -> None:
        self.language = language
        # Messages alone lack many pairs that prose has.
        self.trust = 0.98 if corpus.frequent_words(language.locale) else 0.9
        self.seen = letter_rates(language)
        self.repertoire = sorted(
            {c for name in language.encodings.split() for c in characters(name)}
        )
        letters = sorted({fold(c) for c in self.repertoire if is_letter(c)})
        self.rates = {letter: self.letter_rate(letter) for letter in letters}
        self.rates |= {c: self.symbol_rate(c) for c in self.repertoire if not is_letter(c)}
        self.totals: dict[str | int, float] = defaultdict(float)
        for character, rate in self.rates.items():
            self.totals[self.class_of(character)] += rate
        self.letters = [name for name in self.totals if isinstance(name, str)]
        self.classes: list[str | int] = [*self.letters, *range(len(GROUPS))]
        self.kind_pairs: dict[tuple[str, str], float] = defaultdict(float)
        self.kinds: Weights = defaultdict(float)
        for pair, rate in pair_rates(language).items():
            self.kind_pairs[kind_of(pair[0]), kind_of(pair[1])] += rate
            self.kinds[kind_of(pair[0])] += rate

    def letter_rate(self, letter: str) -> float:
        if script_of(letter) != self.language.script:
            return 1e-3 if letter.isascii() else UNSEEN_RATE
        is_optional = kind_of(letter) == MARK and self.language.script in ("HEBREW", "ARABIC")
        floor = UNSEEN_MARK_RATE if is_optional else UNSEEN_RATE
        if self.language.script != "LATIN":
            floor += 5e-6
        return self.seen.get(letter, 0) + FOREIGN_RATE * foreign_letters().get(letter, 0) + floor

    def symbol_rate(self, symbol: str) -> float:
        if symbol == "\ufffd" or "\x7f" <= symbol <= "\x9f":
            return 0
        _, rate = GROUP_OF.get(symbol, (0, RARE_RATE))
        return rate / 1e6 + min(corpus.symbols(self.language.locale).get(symbol, 0) / 4, 5e-4)

    def class_of(self, character: str) -> str | int:
        if not is_letter(character):
            default = GROUPS.index(CONTROLS if character < " " else RARE)
            return GROUP_OF.get(character, (default, 0))[0]
        letter = fold(character)
        if script_of(letter) != self.language.script:
            return ALIEN
        return letter if self.seen.get(letter, 0) >= OWN_CLASS_RATE else kind_of(letter)

    def rate(self, character: str) -> float:
        """Its share of all the language's text."""
        if not is_letter(character):
            return self.rates[character]
        # Only Turkish writes the capital of i this way.
        is_foreign = character == "İ" and self.language.locale != "tr"
        return (FOREIGN_RATE**2 if is_foreign else 1) * self.rates[fold(character)]

    def rate_in_use(self, character: str) -> float:
        """Its share of a text that has it at all."""
        rate = self.rate(character)
        if rate == 0 or character.isascii():
            return rate
        if is_letter(character):
            return max(rate, LETTER_IN_USE)
        return max(rate, min(SYMBOL_IN_USE, rate * MAX_BURST))

    def in_word(self, first: str, second: str) -> float:
        """The chance of a class of letters, or of EDGE, after another."""
        if second == ALIEN:
            is_word = first == EDGE and self.language.script != "LATIN"
            return 0.8 if first == ALIEN else ALIEN_WORD if is_word else ALIEN_NEIGHBOUR
        if first == ALIEN:
            return 0.2 if second == EDGE else 5 * ALIEN_NEIGHBOUR * self.totals[second]
        one, two = (name if len(name) > 1 else kind_of(name) for name in (first, second))
        # How much likelier than chance it is that these kinds of letter meet.
        chance = self.kinds[one] * self.kinds[two]
        affinity = (self.kind_pairs[one, two] + 1e-3) / (chance + 1e-3)
        rough = affinity * (self.seen[EDGE] if second == EDGE else self.totals[second])
        if len(first) > 1 or len(second) > 1:
            return rough
        count = self.seen[first] * SAMPLE_LETTERS
        trust = self.trust * count / (count + 30)
        counted = pair_rates(self.language).get(first + second, 0) / self.seen[first]
        return trust * counted + (1 - trust) * rough

    def share(self, group: int, weights: Iterable[float]) -> float:
        weighted = [self.totals[index] * weight for index, weight in enumerate(weights)]
        return weighted[group] / math.fsum(weighted)

    def after(self, first: str | int, second: str | int) -> float:
        if isinstance(first, str):
            if isinstance(second, str):
                return self.in_word(first, second)
            return self.in_word(first, EDGE) * self.share(second, (g.after_letter for g in GROUPS))
        group = GROUPS[first]
        if isinstance(second, str):
            # Next to a symbol a word is sometimes cut, and more so at the start of a value.
            cut = 0.2 if group is CONTROLS else 0.01
            letter = (1 - cut) * self.in_word(EDGE, second) + cut * self.totals[second]
            return group.before_letter * letter

        def pull(other: int) -> float:
            near = GROUPS[other].near_digit if group is DIGITS else 1
            if GROUPS[other] is DIGITS:
                near = group.near_digit
            # Spaces seldom follow spaces or start a value, but follow most other symbols.
            if " " in GROUPS[other].rates:
                return 0 if other == first else 0.03 if group is CONTROLS else 1
            return near * (1 - GROUPS[other].after_letter)

        fresh = self.share(second, map(pull, range(len(GROUPS))))
        chance = group.repeats * (first == second) + (1 - group.repeats) * fresh
        return (1 - group.before_letter) * chance

    def case_after(self, first: int, second: int) -> float:
        """The chance of a letter's case, given that of the character before."""
        if second == NO_CASE:
            return 1
        if self.language.style == "upper":
            upper = 0.995
        else:
            # Capitals inside words are mostly those of Latin names and programs.
            upper = [0.2, 1e-3 if self.language.script == "LATIN" else 2e-4, 0.4][first]
        return upper if second == UPPER else 1 - upper


def ascii_pairs(language: Language) -> list[list[float]]:
    """The chance of each ASCII letter after another. Letters count from 1, and 0 is no letter."""
    pairs, rates = pair_rates(language), letter_rates(language)
    letters = EDGE + "abcdefghijklmnopqrstuvwxyz"
    return [
        [(pairs.get(a + b, 0) + 2e-4 * (rates[b] + 1e-3)) / (rates[a] + 2e-4) for b in letters]
        for a in letters
    ]
