"""The training text, nearly all from the packages that scripts/requirements.txt pins."""

import functools
import gzip
import importlib.metadata
import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgpack  # type: ignore[import-untyped]
from babel import Locale
from babel.messages.mofile import read_mo

REQUIREMENTS = Path(__file__).resolve().parent.parent / "requirements.txt"

# Where a source's name for a language is not ours.
DJANGO_NAMES = {"zh": "zh_Hans", "en": "en_GB"}
WORDFREQ_NAMES = {"hr": "sh", "zh_Hant": "zh"}

# Placeholders and markup, which translators copy from the English.
MARKUP = re.compile(r"%\(\w+\)\w|%\w|\{\w*\}|<[^>]*>|&\w+;")

# Everyday words with the accents that a language's messages have few or none of, written for the
# trainer. Without them Welsh is taken for a Baltic language, whose letters have the same bytes.
ACCENTED_WORDS = {
    "br": "kêr kêrioù bêr hêr hêrezh trêzh lêr gêr emroüs",
    "cy": """â â â tân cân mân glân gwlân sâl tâl plât caniatâd gêm pêl mêl hŷn tŷ tŷ llŷn ŷd
    tîm sgrîn ôl ôl môr côr sôn lôn ffôn stôr dŵr dŵr gŵr gŵyl sŵn cŵn grŵp tŵr ŵyr siŵr pŵer
    cytûn""",
}

Weights = dict[str, float]


@functools.cache
def package_folder(name: str) -> Path:
    pins = dict(line.split("==") for line in REQUIREMENTS.read_text().split())
    package = importlib.metadata.distribution(name)
    if package.version != pins[name]:
        sys.exit(f"{name} is {package.version}, but the model needs {pins[name]}")
    return Path(str(package.locate_file(name)))


@functools.cache
def sentences(language: str) -> str:
    """Django's translations, each once."""
    name = DJANGO_NAMES.get(language, language)
    found: set[str] = set()
    for path in package_folder("django").glob(f"**/locale/{name}/LC_MESSAGES/*.mo"):
        with path.open("rb") as file:
            for message in read_mo(file):
                if message.id and message.string:
                    forms = message.string
                    found.update([forms] if isinstance(forms, str) else forms)
    return unicodedata.normalize("NFC", MARKUP.sub(" ", "\n".join(sorted(found))))


def names(language: str) -> str:
    """What CLDR calls places, languages, units and dates."""

    def strings(item: object) -> Iterator[str]:
        if isinstance(item, str):
            yield item
        elif hasattr(item, "values"):
            for value in item.values():
                yield from strings(value)

    package_folder("babel")
    locale = Locale.parse(language)
    parts = [locale.territories, locale.languages, locale.unit_display_names]
    parts += [locale.months, locale.days, locale._data["date_fields"]]
    found = {text for part in parts for text in strings(part)}
    return unicodedata.normalize("NFC", MARKUP.sub(" ", "\n".join(sorted(found))))


@functools.cache
def frequent_words(language: str) -> Weights:
    """wordfreq's words of at least one in a million, or none if it lacks the language."""
    data = package_folder("wordfreq") / "data"
    path = data / f"small_{WORDFREQ_NAMES.get(language, language)}.msgpack.gz"
    if not path.exists():
        return {}
    _, *bins = msgpack.unpackb(gzip.decompress(path.read_bytes()))
    words = {word: 10 ** (-index / 100) for index, words in enumerate(bins) for word in words}
    if language == "el":
        # The list is case-folded, which loses the final sigma.
        return {re.sub("σ$", "ς", word): weight for word, weight in words.items()}
    if language == "zh_Hant":
        return traditional(words, data)
    return words


def traditional(words: Weights, data: Path) -> Weights:
    """Shares each simplified character's weight among the Big5 characters that it stands for."""
    packed = gzip.decompress((data / "_chinese_mapping.msgpack.gz").read_bytes())
    forms = defaultdict(list)
    for code, simple in msgpack.unpackb(packed, strict_map_key=False).items():
        forms[simple].append(chr(code))
    result: Weights = defaultdict(float)
    for word, weight in words.items():
        for simple in word:
            # The first level of Big5 holds the characters in common use.
            common = [
                form
                for form in [simple, *forms[simple]]
                if b"\xa4" < form.encode("big5", "ignore") < b"\xc7"
            ]
            for form in common:
                result[form] += weight / len(common)
    return result


def split_words(text: str) -> Iterator[str]:
    # Unicode calls the apostrophe of Breton's c'h a letter, but no legacy encoding has that one.
    text = text.replace("İ", "i").replace("\u02bc", "'")
    marked = (c if unicodedata.category(c)[0] in "LM" else " " for c in text)
    return iter("".join(marked).lower().split())


@functools.cache
def words(language: str) -> Weights:
    """Lower-case words, weighted so that their letters sum to 1."""
    # Messages repeat a few terms far more often than prose does.
    damped = [
        {word: count**0.8 for word, count in Counter(split_words(text)).items()}
        for text in [sentences(language), names(language), ACCENTED_WORDS.get(language, "")]
    ]
    shares = zip([frequent_words(language), *damped], [0.85, 0.12, 0.03, 0.002], strict=True)
    sources = [(source, share) for source, share in shares if source]
    whole = sum(share for _, share in sources)
    mixed: Weights = defaultdict(float)
    for source, share in sources:
        letters = sum(len(word) * weight for word, weight in source.items())
        for word, weight in source.items():
            for part in [word] if word.isalpha() else split_words(word):
                mixed[part] += weight / letters * share / whole
    return mixed


@functools.cache
def symbols(language: str) -> Weights:
    """The share of each character of the sentences that is neither ASCII nor a letter."""
    text = sentences(language)
    counts = Counter(c for c in text if not c.isascii() and unicodedata.category(c)[0] not in "LM")
    return {symbol: count / len(text) for symbol, count in counts.items()}
