"""Which languages are tried in which encodings, and how unlikely each is beforehand."""

import functools
from typing import NamedTuple


class Encoding(NamedTuple):
    id: int
    codec: str
    # In bits. Of encodings that give the same text, the first in ENCODINGS is the answer.
    rarity: float


ENCODINGS = {
    "1252": Encoding(4, "cp1252", -1),
    "1251": Encoding(26, "cp1251", 0),
    "gbk": Encoding(34, "gbk", 0),
    "sjis": Encoding(39, "cp932", 0),
    "euc-kr": Encoding(40, "cp949", 0),
    "big5": Encoding(36, "big5hkscs", 0),
    "euc-jp": Encoding(37, "euc_jp", 0),
    "1250": Encoding(25, "cp1250", 0),
    "1254": Encoding(28, "cp1254", 0),
    "1256": Encoding(30, "cp1256", 0),
    "1253": Encoding(27, "cp1253", 0),
    "1255": Encoding(29, "cp1255", 0),
    "1257": Encoding(31, "cp1257", 0),
    "874": Encoding(24, "cp874", 0),
    "1258": Encoding(32, "cp1258", 0),
    "8859-2": Encoding(8, "iso8859_2", 0.5),
    "8859-7": Encoding(13, "iso8859_7", 0.5),
    "8859-8": Encoding(14, "iso8859_8", 1),
    "koi8-r": Encoding(21, "koi8_r", 1),
    "koi8-u": Encoding(22, "koi8_u", 1),
    "8859-15": Encoding(19, "iso8859_15", 2),
    "8859-13": Encoding(17, "iso8859_13", 2),
    "8859-6": Encoding(12, "iso8859_6", 2),
    "gb18030": Encoding(35, "gb18030", 2),
    "866": Encoding(7, "cp866", 2),
    "8859-5": Encoding(11, "iso8859_5", 2),
    "8859-4": Encoding(10, "iso8859_4", 2),
    "850": Encoding(44, "cp850", 4),
    "437": Encoding(41, "cp437", 4),
    "852": Encoding(45, "cp852", 4),
    "mac": Encoding(23, "mac_roman", 4),
    "8859-3": Encoding(9, "iso8859_3", 3),
    "8859-16": Encoding(20, "iso8859_16", 4),
    "8859-10": Encoding(16, "iso8859_10", 4),
    "8859-14": Encoding(18, "iso8859_14", 3),
    "mac-cyrillic": Encoding(33, "mac_cyrillic", 4),
    "857": Encoding(47, "cp857", 5),
    "775": Encoding(43, "cp775", 5),
    "865": Encoding(49, "cp865", 5),
    "737": Encoding(42, "cp737", 5),
    "862": Encoding(48, "cp862", 5),
    "855": Encoding(46, "cp855", 5),
    "037": Encoding(50, "cp037", 9),
    "500": Encoding(51, "cp500", 10),
    "mac-ce": Encoding(52, "mac_latin2", 6),
    "mac-greek": Encoding(53, "mac_greek", 6),
    "mac-turkish": Encoding(54, "mac_turkish", 6),
    "mac-iceland": Encoding(55, "mac_iceland", 6),
    "mac-croatian": Encoding(56, "mac_croatian", 8),
    "mac-romanian": Encoding(57, "mac_romanian", 8),
    "mac-arabic": Encoding(58, "mac_arabic", 8),
    "mac-farsi": Encoding(59, "mac_farsi", 8),
    "binary": Encoding(255, "", 16),
}


class Language(NamedTuple):
    # A locale, then perhaps "/upper" for text in capitals or "/visual" for reversed lines.
    name: str
    script: str
    rarity: float
    encodings: str

    @property
    def locale(self) -> str:
        return self.name.partition("/")[0]

    @property
    def style(self) -> str:
        return self.name.partition("/")[2]


WESTERN = "1252 8859-15 850 mac"
CENTRAL = "1250 8859-2 852 mac-ce"
BALTIC = "1257 8859-13 8859-4 775 8859-10 mac-ce"

LATIN = [
    Language("en", "LATIN", 0, f"{WESTERN} 437 037 500"),
    Language("de", "LATIN", 1, f"{WESTERN} 437 037 500 1250 8859-2 852"),
    Language("fr", "LATIN", 1, f"{WESTERN} 437 037 500 8859-16"),
    Language("es", "LATIN", 1, f"{WESTERN} 437 037 500"),
    Language("pt", "LATIN", 1.5, f"{WESTERN} 037 500"),
    Language("it", "LATIN", 1.5, f"{WESTERN} 437 037 500 8859-3"),
    Language("nl", "LATIN", 2, f"{WESTERN} 437 037 500"),
    Language("sv", "LATIN", 2.5, f"{WESTERN} 437 037 500 8859-4"),
    Language("da", "LATIN", 3, f"{WESTERN} 865 037 500"),
    Language("nb", "LATIN", 3, f"{WESTERN} 865 8859-10"),
    Language("fi", "LATIN", 3, f"{WESTERN} 437 037 500 8859-4 8859-10 8859-13"),
    Language("ca", "LATIN", 4, WESTERN),
    Language("is", "LATIN", 5, "1252 8859-15 850 mac-iceland 8859-10 037 500"),
    Language("ga", "LATIN", 6, f"{WESTERN} 8859-14"),
    Language("gd", "LATIN", 7, "1252 8859-14 mac"),
    Language("cy", "LATIN", 5, "1252 8859-14 mac"),
    Language("br", "LATIN", 6, f"{WESTERN} 8859-14"),
    Language("sq", "LATIN", 6, "1252 1250 850"),
    Language("et", "LATIN", 4.5, "1252 8859-15 1257 8859-13 8859-4 775 mac-ce"),
    Language("pl", "LATIN", 2, f"{CENTRAL} 8859-16 8859-13 1257"),
    Language("cs", "LATIN", 2.5, CENTRAL),
    Language("hu", "LATIN", 3, f"{CENTRAL} 8859-16"),
    Language("sk", "LATIN", 3.5, CENTRAL),
    Language("hr", "LATIN", 3.5, f"{CENTRAL} 8859-16 mac-croatian"),
    Language("sl", "LATIN", 4, f"{CENTRAL} 8859-16 mac-croatian"),
    Language("ro", "LATIN", 3.5, "1250 8859-2 852 8859-16 mac-romanian"),
    Language("lt", "LATIN", 4, BALTIC),
    Language("lv", "LATIN", 4, BALTIC),
    Language("tr", "LATIN", 2, "1254 857 8859-3 mac-turkish"),
    Language("eo", "LATIN", 4, "8859-3"),
    Language("mt", "LATIN", 4, "8859-3"),
    Language("vi", "LATIN", 4, "1258"),
    Language("en/upper", "LATIN", 2, "037 500"),
]

# There is room for one profile of ASCII letters too few, so close relatives share one.
SHARED_PROFILES = {"gd": "ga"}

OTHER = [
    Language("ru", "CYRILLIC", 1, "1251 koi8-r koi8-u 866 8859-5 mac-cyrillic 855"),
    Language("uk", "CYRILLIC", 3, "1251 koi8-u 866 8859-5 mac-cyrillic 855"),
    Language("bg", "CYRILLIC", 3, "1251 koi8-r 866 8859-5 mac-cyrillic 855"),
    Language("sr", "CYRILLIC", 5, "1251 8859-5 mac-cyrillic 855"),
    Language("mk", "CYRILLIC", 5, "1251 8859-5 mac-cyrillic"),
    Language("be", "CYRILLIC", 5, "1251 866 8859-5 mac-cyrillic 855"),
    Language("ru/upper", "CYRILLIC", 5, "1251 koi8-r koi8-u 866 8859-5 mac-cyrillic"),
    Language("el", "GREEK", 3, "1253 8859-7 737 mac-greek"),
    Language("el/upper", "GREEK", 6, "1253 737"),
    Language("he", "HEBREW", 3, "1255 8859-8 862"),
    Language("he/visual", "HEBREW", 5, "1255 862"),
    Language("ar", "ARABIC", 3, "1256 8859-6 mac-arabic"),
    Language("fa", "ARABIC", 5, "1256 mac-farsi"),
    Language("ur", "ARABIC", 7, "1256"),
    Language("th", "THAI", 3, "874"),
]

# "ja/kana" is half-width katakana, the only Japanese that many older systems could hold.
MULTI_BYTE = [
    Language("zh", "CJK", 1, "gbk gb18030"),
    Language("zh_Hant", "CJK", 2, "big5"),
    Language("zh_Hant", "CJK", 6, "gbk"),
    Language("ja", "CJK", 2, "sjis euc-jp"),
    Language("ja/kana", "CJK", 7, "sjis"),
    Language("ko", "CJK", 2, "euc-kr"),
]


@functools.cache
def characters(encoding: str) -> str:
    """What each byte of a single-byte encoding stands for, or U+FFFD."""
    table = list(bytes(range(256)).decode(ENCODINGS[encoding].codec, "replace"))
    if encoding == "koi8-u":
        # The Encoding Standard adds the Belarusian letter.
        table[0xAE], table[0xBE] = "ў", "Ў"
    return "".join(table)
