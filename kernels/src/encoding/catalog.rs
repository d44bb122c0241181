//! The encodings, with their ids, their names and the crates that decode them.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use encoding_rs as web;
use mac_encoding::Encoding as Mac;
use oem_cp::code_table as dos;

use super::code_page::CodePage;
use super::evidence::SOURCE;
use crate::device::cuda_constant;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) enum Codec {
    Web(&'static web::Encoding),
    Utf32 { big_endian: bool },
    Dos(&'static [char; 128]),
    DosWithGaps(&'static [Option<char>; 128]),
    Mac(Mac),
    Cp037,
    Cp500,
    None,
}

/// A name, its aliases, and its codec.
type Entry = (&'static str, &'static str, Codec);

/// Indexed by id. Users store ids, so an entry never moves and new ones are appended.
static ENTRIES: [Entry; 61] = [
    ("ascii", "us-ascii", Codec::Web(&web::WINDOWS_1252_INIT)),
    ("utf-8", "utf-8-sig cp65001", Codec::Web(&web::UTF_8_INIT)),
    ("utf-16le", "utf-16 ucs-2", Codec::Web(&web::UTF_16LE_INIT)),
    ("utf-16be", "", Codec::Web(&web::UTF_16BE_INIT)),
    ("windows-1252", "cp1252 iso-8859-1 latin1", Codec::Web(&web::WINDOWS_1252_INIT)),
    ("utf-32le", "utf-32", Codec::Utf32 { big_endian: false }),
    ("utf-32be", "", Codec::Utf32 { big_endian: true }),
    ("ibm866", "cp866", Codec::Web(&web::IBM866_INIT)),
    ("iso-8859-2", "latin2", Codec::Web(&web::ISO_8859_2_INIT)),
    ("iso-8859-3", "latin3", Codec::Web(&web::ISO_8859_3_INIT)),
    ("iso-8859-4", "latin4", Codec::Web(&web::ISO_8859_4_INIT)),
    ("iso-8859-5", "cyrillic", Codec::Web(&web::ISO_8859_5_INIT)),
    ("iso-8859-6", "arabic", Codec::Web(&web::ISO_8859_6_INIT)),
    ("iso-8859-7", "greek", Codec::Web(&web::ISO_8859_7_INIT)),
    ("iso-8859-8", "hebrew visual", Codec::Web(&web::ISO_8859_8_INIT)),
    ("iso-8859-8-i", "logical", Codec::Web(&web::ISO_8859_8_I_INIT)),
    ("iso-8859-10", "latin6", Codec::Web(&web::ISO_8859_10_INIT)),
    ("iso-8859-13", "latin7", Codec::Web(&web::ISO_8859_13_INIT)),
    ("iso-8859-14", "latin8", Codec::Web(&web::ISO_8859_14_INIT)),
    ("iso-8859-15", "latin9", Codec::Web(&web::ISO_8859_15_INIT)),
    ("iso-8859-16", "latin10", Codec::Web(&web::ISO_8859_16_INIT)),
    ("koi8-r", "koi8", Codec::Web(&web::KOI8_R_INIT)),
    ("koi8-u", "koi8-ru", Codec::Web(&web::KOI8_U_INIT)),
    ("macintosh", "mac-roman", Codec::Web(&web::MACINTOSH_INIT)),
    ("windows-874", "cp874 tis-620 iso-8859-11", Codec::Web(&web::WINDOWS_874_INIT)),
    ("windows-1250", "cp1250", Codec::Web(&web::WINDOWS_1250_INIT)),
    ("windows-1251", "cp1251", Codec::Web(&web::WINDOWS_1251_INIT)),
    ("windows-1253", "cp1253", Codec::Web(&web::WINDOWS_1253_INIT)),
    ("windows-1254", "cp1254 iso-8859-9 latin5", Codec::Web(&web::WINDOWS_1254_INIT)),
    ("windows-1255", "cp1255", Codec::Web(&web::WINDOWS_1255_INIT)),
    ("windows-1256", "cp1256", Codec::Web(&web::WINDOWS_1256_INIT)),
    ("windows-1257", "cp1257", Codec::Web(&web::WINDOWS_1257_INIT)),
    ("windows-1258", "cp1258", Codec::Web(&web::WINDOWS_1258_INIT)),
    ("x-mac-cyrillic", "mac-cyrillic", Codec::Web(&web::X_MAC_CYRILLIC_INIT)),
    ("gbk", "cp936 ms936 gb2312 euc-cn", Codec::Web(&web::GBK_INIT)),
    ("gb18030", "", Codec::Web(&web::GB18030_INIT)),
    ("big5", "cp950 ms950 big5-hkscs", Codec::Web(&web::BIG5_INIT)),
    ("euc-jp", "ujis", Codec::Web(&web::EUC_JP_INIT)),
    ("iso-2022-jp", "", Codec::Web(&web::ISO_2022_JP_INIT)),
    ("shift_jis", "sjis cp932 ms932 windows-31j", Codec::Web(&web::SHIFT_JIS_INIT)),
    ("euc-kr", "cp949 ms949 uhc", Codec::Web(&web::EUC_KR_INIT)),
    ("cp437", "ibm437", Codec::Dos(&dos::DECODING_TABLE_CP437)),
    ("cp737", "ibm737", Codec::Dos(&dos::DECODING_TABLE_CP737)),
    ("cp775", "ibm775", Codec::Dos(&dos::DECODING_TABLE_CP775)),
    ("cp850", "ibm850", Codec::Dos(&dos::DECODING_TABLE_CP850)),
    ("cp852", "ibm852", Codec::Dos(&dos::DECODING_TABLE_CP852)),
    ("cp855", "ibm855", Codec::Dos(&dos::DECODING_TABLE_CP855)),
    ("cp857", "ibm857", Codec::DosWithGaps(&dos::DECODING_TABLE_CP857)),
    ("cp862", "ibm862", Codec::Dos(&dos::DECODING_TABLE_CP862)),
    ("cp865", "ibm865", Codec::Dos(&dos::DECODING_TABLE_CP865)),
    ("cp037", "ibm037", Codec::Cp037),
    ("cp500", "ibm500", Codec::Cp500),
    ("mac-latin2", "mac-centraleurope mac-centeuro x-mac-ce", Codec::Mac(Mac::CentralEuropean)),
    ("mac-greek", "x-mac-greek", Codec::Mac(Mac::Greek)),
    ("mac-turkish", "x-mac-turkish", Codec::Mac(Mac::Turkish)),
    ("mac-iceland", "x-mac-icelandic", Codec::Mac(Mac::Icelandic)),
    ("mac-croatian", "x-mac-croatian", Codec::Mac(Mac::Croatian)),
    ("mac-romanian", "x-mac-romanian", Codec::Mac(Mac::Romanian)),
    ("mac-arabic", "x-mac-arabic", Codec::Mac(Mac::Arabic)),
    ("mac-farsi", "x-mac-farsi", Codec::Mac(Mac::Farsi)),
    ("cesu-8", "mutf-8 modified-utf-8", Codec::Web(&web::UTF_8_INIT)),
];

/// A text encoding, or `binary` for what is not text.
///
/// It parses from its name, an alias or a label of the WHATWG Encoding Standard. Letter case, `-`,
/// `_` and spaces make no difference.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Encoding(u8);

impl Encoding {
    pub(super) const ASCII: Self = Self(cuda_constant(SOURCE, "ASCII") as u8);
    pub(super) const UTF_8: Self = Self(cuda_constant(SOURCE, "UTF_8") as u8);
    pub(super) const UTF_16LE: Self = Self(cuda_constant(SOURCE, "UTF_16LE") as u8);
    pub(super) const UTF_16BE: Self = Self(cuda_constant(SOURCE, "UTF_16BE") as u8);
    pub(super) const WINDOWS_1252: Self = Self(cuda_constant(SOURCE, "WINDOWS_1252") as u8);
    pub(super) const UTF_32LE: Self = Self(cuda_constant(SOURCE, "UTF_32LE") as u8);
    pub(super) const UTF_32BE: Self = Self(cuda_constant(SOURCE, "UTF_32BE") as u8);
    pub(super) const GB18030: Self = Self(cuda_constant(SOURCE, "GB18030") as u8);
    pub(super) const ISO_2022_JP: Self = Self(cuda_constant(SOURCE, "ISO_2022_JP") as u8);
    pub(super) const CESU_8: Self = Self(cuda_constant(SOURCE, "CESU_8") as u8);
    pub(super) const BINARY: Self = Self(cuda_constant(SOURCE, "BINARY") as u8);

    /// Every encoding, by ascending id.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..ENTRIES.len() as u8).map(Self).chain([Self::BINARY])
    }

    /// The encoding with this id.
    pub fn from_id(id: i64) -> Result<Self> {
        if (0..ENTRIES.len() as i64).contains(&id) || id == i64::from(Self::BINARY.0) {
            return Ok(Self(id as u8));
        }
        let (last, binary) = (ENTRIES.len() - 1, Self::BINARY.0);
        Err(Error::Argument(format!(
            "no encoding has the id {id}; the ids are 0 to {last}, and {binary}"
        )))
    }

    /// For an id that the detector gave.
    pub(super) fn known(id: u8) -> Self {
        Self(id)
    }

    /// A number that no release changes.
    pub fn id(self) -> i32 {
        self.0.into()
    }

    /// The id as a verdict holds it.
    pub(super) fn byte(self) -> u8 {
        self.0
    }

    /// In lower case.
    pub fn name(self) -> &'static str {
        self.entry().0
    }

    /// Its other common names.
    pub fn aliases(self) -> impl Iterator<Item = &'static str> {
        self.entry().1.split_whitespace()
    }

    fn entry(self) -> Entry {
        ENTRIES.get(usize::from(self.0)).copied().unwrap_or(("binary", "", Codec::None))
    }

    pub(super) fn codec(self) -> Codec {
        self.entry().2
    }

    /// `None` unless it is single-byte.
    pub(super) fn code_page(self) -> Option<&'static CodePage> {
        static PAGES: [OnceLock<Option<Box<CodePage>>>; ENTRIES.len()] =
            [const { OnceLock::new() }; ENTRIES.len()];
        let page = PAGES.get(usize::from(self.0))?;
        page.get_or_init(|| CodePage::new(self.codec()).map(Box::new)).as_deref()
    }

    /// Whether `other` reads all text in this encoding alike.
    pub(super) fn is_subset_of(self, other: Self) -> bool {
        self == other || (self.name(), other) == ("gbk", Self::GB18030)
    }
}

impl FromStr for Encoding {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        fn bare(name: &str) -> impl Iterator<Item = u8> {
            let kept = name.trim_ascii().bytes().filter(|byte| !b"-_ ".contains(byte));
            kept.map(|byte| byte.to_ascii_lowercase())
        }
        let listed = |label: &str| {
            Self::all().find(|encoding| {
                encoding.aliases().chain([encoding.name()]).any(|name| bare(name).eq(bare(label)))
            })
        };
        let standard = |label: &str| listed(web::Encoding::for_label(label.as_bytes())?.name());
        let found = listed(label).or_else(|| standard(label));
        // Python writes `_` for every `-`, also in `ks_c_5601-1987`, and a code page as its number.
        let last_dashed = || label.rsplit_once('_').map(|(first, last)| format!("{first}-{last}"));
        let found = found.or_else(|| standard(&label.replace('_', "-")));
        let found = found.or_else(|| standard(&last_dashed()?));
        found.or_else(|| label.parse::<u16>().ok().and(listed(&format!("cp{label}")))).ok_or_else(
            || {
                let names: Vec<_> = Self::all().map(Self::name).collect();
                Error::Argument(format!(
                    "unknown encoding '{label}'; use one of {}",
                    names.join(", ")
                ))
            },
        )
    }
}

impl fmt::Debug for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
