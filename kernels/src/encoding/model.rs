//! The trained model, which model.cuh describes, and the tables that are derived from it.
//! `scripts/encoding/train.py` writes it.

use std::sync::{LazyLock, OnceLock};

use bytemuck::{Pod, Zeroable};

use super::Encoding;
use crate::device::cuda_constant;

pub(super) const SOURCE: &str = include_str!("model.cuh");

pub(super) const CANDIDATES: usize = cuda_constant(SOURCE, "CANDIDATES");
pub(super) const MULTI_BYTE_CANDIDATES: usize = cuda_constant(SOURCE, "MULTI_BYTE_CANDIDATES");
pub(super) const FIRST_SINGLE_BYTE: usize = cuda_constant(SOURCE, "FIRST_SINGLE_BYTE");
pub(super) const FIRST_LATIN: usize = cuda_constant(SOURCE, "FIRST_LATIN");
pub(super) const PROFILES: usize = cuda_constant(SOURCE, "PROFILES");
const RANKS: usize = cuda_constant(SOURCE, "RANKS");
const MAX_COST: u32 = cuda_constant(SOURCE, "MAX_COST") as u32;

pub(super) static FILE: &[u8] = include_bytes!("model.bin");

pub(super) static MODEL: LazyLock<&Model> =
    LazyLock::new(|| bytemuck::from_bytes(&FILE[..size_of::<Model>()]));

type PerMultiByte = [u8; MULTI_BYTE_CANDIDATES];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Alphabet {
    square: [u8; 4],
    width: u8,
    case_pairs: [[u8; 3]; 3],
    padding: [u8; 2],
    classes: [u8; 256],
    extras: [u8; 256],
    cases: [u8; 256],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Model {
    pub presence: [[u8; CANDIDATES]; 256],
    pub telling: [[u8; 8]; 4],
    pub letters: [[u8; PROFILES]; 32 * 32],
    pub leads: [PerMultiByte; 256],
    pub starts: [[PerMultiByte; 256]; 3],
    pub trails: [[PerMultiByte; 256]; 128],
    pub units: [[u8; 256]; 256],
    pub priors: [u8; CANDIDATES],
    pub profiles: [u8; CANDIDATES],
    pub ranks: [u8; CANDIDATES],
    pub ids: [u8; RANKS],
    alphabets: [Alphabet; CANDIDATES],
}
const _: () = assert!(size_of::<Model>() == cuda_constant(SOURCE, "MODEL_BYTES"));

/// What each byte costs after one byte. Most values need only one part, in whole cache lines.
#[repr(C, align(64))]
pub(super) struct Followers {
    pub others: [[u8; FIRST_LATIN]; 256],
    pub latin: [[u8; CANDIDATES - FIRST_LATIN]; 256],
}

/// All of these take 16 MiB, so each is worked out when a value first needs it.
#[inline]
pub(super) fn followers(first: u8) -> &'static Followers {
    static ALL: [OnceLock<Box<Followers>>; 256] = [const { OnceLock::new() }; 256];
    ALL[usize::from(first)].get_or_init(|| expand(first.into()))
}

fn expand(first: usize) -> Box<Followers> {
    let mut followers = Box::new(Followers { others: [[0; _]; _], latin: [[0; _]; _] });
    for (candidate, alphabet) in MODEL.alphabets.iter().enumerate() {
        let square = &FILE[size_of::<Model>() + u32::from_le_bytes(alphabet.square) as usize..];
        let classes = &square[usize::from(alphabet.classes[first]) * usize::from(alphabet.width)..];
        let cases = alphabet.case_pairs[usize::from(alphabet.cases[first])];
        for second in 0..256 {
            let cost = u32::from(classes[usize::from(alphabet.classes[second])])
                + u32::from(cases[usize::from(alphabet.cases[second])])
                + u32::from(alphabet.extras[second]);
            *match candidate.checked_sub(FIRST_LATIN) {
                None => &mut followers.others[second][candidate],
                Some(index) => &mut followers.latin[second][index],
            } = cost.min(MAX_COST) as u8;
        }
    }
    followers
}

/// For each rank and byte, a bit for each rank that reads the byte as the same character.
pub(super) static AGREEMENTS: LazyLock<Vec<[u64; 256]>> = LazyLock::new(|| {
    let encodings = MODEL.ids.map(Encoding::known);
    let pages = encodings.map(Encoding::code_page);
    let agree = |one: usize, other: usize, byte: usize| match (pages[one], pages[other]) {
        (Some(one), Some(other)) => one.agrees_with(other, byte),
        _ => encodings[one].is_subset_of(encodings[other]),
    };
    let all = |one, byte| (0..RANKS).map(|other| u64::from(agree(one, other, byte)) << other).sum();
    (0..RANKS).map(|one| std::array::from_fn(|byte| all(one, byte))).collect()
});
