//! Reads the header of a page, which is in Thrift's compact protocol.

use std::ops::Range;
use std::sync::Arc;

use super::block::{Checksum, corrupt};
use super::numbers::{signed, varint};
use super::{Block, Codec, Dictionary, Encoding, Levels, Page, Storage};
use crate::Result;

/// Statistics are the deepest that a header goes.
const MAX_DEPTH: usize = 8;

// Thrift's types.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const I32: u8 = 5;
const STRUCT: u8 = 12;

// Parquet's page types and encodings.
const DATA_PAGE: i32 = 0;
const INDEX_PAGE: i32 = 1;
const DICTIONARY_PAGE: i32 = 2;
const DATA_PAGE_V2: i32 = 3;
const PLAIN: i32 = 0;
const PLAIN_DICTIONARY: i32 = 2;
const RLE: i32 = 3;
const DELTA_LENGTH_BYTE_ARRAY: i32 = 6;
const DELTA_BYTE_ARRAY: i32 = 7;
const RLE_DICTIONARY: i32 = 8;

/// The numbers and booleans of a struct, by the ids of their fields.
type Fields = [Option<i32>; 9];

/// What a file's footer says of a column chunk.
#[derive(Debug, Clone, Copy)]
pub struct Leaf {
    /// That of its pages.
    pub codec: Codec,
    /// The definition level of a value that is not NULL.
    pub max_level: u8,
}

/// A page's header.
#[derive(Debug, Clone)]
pub struct Header {
    /// Where the page's body is in the file.
    pub body: Range<u64>,
    kind: i32,
    decoded_bytes: usize,
    crc: Option<u32>,
    values: usize,
    encoding: i32,
    /// Those of the header for its kind.
    own: Fields,
}

impl Header {
    /// That at the start of `head`, which is the file from byte `at` on. It is `None` if it is cut off
    /// or invalid.
    pub fn parse(head: &[u8], at: u64) -> Option<Self> {
        let (mut rest, mut inner) = (head, [Fields::default(); 9]);
        let outer = read_struct(&mut rest, 0, &mut inner)?;
        let (own, encoding) = match outer[1]? {
            DATA_PAGE => (inner[5], 2),
            INDEX_PAGE => ([Some(0); 9], 0),
            DICTIONARY_PAGE => (inner[7], 2),
            DATA_PAGE_V2 => (inner[8], 4),
            _ => return None,
        };
        let start = at + (head.len() - rest.len()) as u64;
        Some(Self {
            body: start..start + u64::try_from(outer[3]?).ok()?,
            kind: outer[1]?,
            decoded_bytes: outer[2]?.try_into().ok()?,
            crc: outer[4].map(|crc| crc as u32),
            values: own[1]?.try_into().ok()?,
            encoding: own[encoding]?,
            own,
        })
    }

    /// Fails if the page has a checksum, and `body` does not give it.
    pub fn verify(&self, body: &[u8]) -> Result<(), String> {
        self.crc.map_or(Ok(()), |crc| Checksum::new(crc).after(body).verify())
    }

    /// Whether it has the entries of the chunk's dictionary.
    pub fn is_dictionary(&self) -> bool {
        self.kind == DICTIONARY_PAGE
    }

    /// How many it has.
    pub fn rows(&self) -> u64 {
        if self.is_dictionary() { 0 } else { self.values as u64 }
    }

    /// Whether its values are in the chunk's dictionary.
    pub fn has_indices(&self) -> bool {
        !self.is_dictionary() && matches!(self.encoding, PLAIN_DICTIONARY | RLE_DICTIONARY)
    }

    /// Whether its encodings can be read here.
    pub fn is_supported(&self, leaf: Leaf) -> bool {
        let is_delta = matches!(self.encoding, DELTA_LENGTH_BYTE_ARRAY | DELTA_BYTE_ARRAY);
        self.kind != INDEX_PAGE
            && (self.kind != DATA_PAGE || leaf.max_level == 0 || self.own[3] == Some(RLE))
            && (matches!(self.encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY)
                || (is_delta && !self.is_dictionary()))
    }

    /// For a dictionary page.
    pub fn dictionary(&self, leaf: Leaf, storage: Arc<dyn Storage>) -> Result<Dictionary> {
        let checksum = self.crc.map(Checksum::new);
        Ok(Dictionary::new(
            Block::new(
                storage,
                self.body.start,
                self.body.clone(),
                leaf.codec,
                self.decoded_bytes,
                checksum,
            )?,
            self.values,
        ))
    }

    /// For a data page, with no row wanted yet.
    pub fn page(
        &self,
        leaf: Leaf,
        storage: Arc<dyn Storage>,
        dictionary: Option<Arc<Dictionary>>,
    ) -> Result<Page> {
        let (mut values, mut codec, mut decoded_bytes) =
            (self.body.clone(), leaf.codec, self.decoded_bytes);
        let (mut levels, mut checksum) = (Levels::Leading, self.crc.map(Checksum::new));
        if self.kind == DATA_PAGE_V2 {
            let length =
                |field: usize| self.own[field].and_then(|bytes| usize::try_from(bytes).ok());
            let lengths = length(6)
                .zip(length(5))
                .map(|(repetitions, definitions)| (repetitions, repetitions + definitions));
            let Some((skipped, all)) =
                lengths.filter(|&(_, all)| all as u64 <= values.end - values.start)
            else {
                return Err(corrupt(
                    storage.as_ref(),
                    self.body.start,
                    "its levels are longer than it",
                ));
            };
            let mut bytes = Block::new(
                Arc::clone(&storage),
                self.body.start,
                values.start..values.start + all as u64,
                Codec::None,
                all,
                None,
            )?
            .decode()?;
            checksum = checksum.map(|checksum| checksum.after(&bytes));
            levels = Levels::Apart(bytes.split_off(skipped));
            (values.start, decoded_bytes) =
                (values.start + all as u64, decoded_bytes.saturating_sub(all));
            codec = if self.own[7] == Some(0) { Codec::None } else { codec };
        }
        Ok(Page {
            block: Block::new(storage, self.body.start, values, codec, decoded_bytes, checksum)?,
            levels,
            max_level: leaf.max_level,
            encoding: match self.encoding {
                DELTA_LENGTH_BYTE_ARRAY => Encoding::Lengths,
                DELTA_BYTE_ARRAY => Encoding::Prefixes,
                _ => Encoding::Plain,
            },
            dictionary,
            wanted: Vec::new(),
        })
    }
}

/// Its own fields. Those of the structs in it go to `inner`, by their ids.
fn read_struct(input: &mut &[u8], depth: usize, inner: &mut [Fields]) -> Option<Fields> {
    let (mut fields, mut id) = (Fields::default(), 0i64);
    loop {
        let head = *input.split_off_first()?;
        if head == 0 {
            return Some(fields);
        }
        id = if head >> 4 == 0 {
            signed(varint(input)?)
        } else {
            id.checked_add((head >> 4).into())?
        };
        let number = match head & 15 {
            kind @ (TRUE | FALSE) => Some((kind == TRUE).into()),
            I32 => Some(signed(varint(input)?).try_into().ok()?),
            STRUCT if depth < MAX_DEPTH => {
                let found = read_struct(input, depth + 1, &mut [])?;
                inner.get_mut(id as usize).into_iter().for_each(|place| *place = found);
                None
            }
            kind => skip(input, kind, depth).map(|()| None)?,
        };
        fields.get_mut(id as usize).into_iter().for_each(|place| *place = number);
    }
}

/// Each takes at least a byte, so no count can outlast the input.
fn skip(input: &mut &[u8], kind: u8, depth: usize) -> Option<()> {
    match kind {
        _ if depth >= MAX_DEPTH => None,
        TRUE..=3 => input.split_off_first().map(drop),
        4..=6 => varint(input).map(drop),
        7 => input.split_off(..8).map(drop),
        8 => {
            let bytes = varint(input)?.try_into().ok()?;
            input.split_off(..bytes).map(drop)
        }
        9 | 10 => {
            let head = *input.split_off_first()?;
            let count = if head >> 4 == 15 { varint(input)? } else { (head >> 4).into() };
            (0..count).try_for_each(|_| skip(input, head & 15, depth + 1))
        }
        STRUCT => read_struct(input, depth + 1, &mut []).map(drop),
        _ => None,
    }
}
