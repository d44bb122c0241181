//! Finds the cheapest candidate on the CPU. statistics.cuh explains the steps and the constants.

use std::array::from_fn;
use std::ops::Range;

use multiversion::multiversion;

use super::model::{
    AGREEMENTS, CANDIDATES, FIRST_LATIN, FIRST_SINGLE_BYTE, Followers, MODEL,
    MULTI_BYTE_CANDIDATES, Model, PROFILES, followers,
};
use super::{Encoding, Verdict};
use crate::device::cuda_constant;

pub(super) const SOURCE: &str = include_str!("statistics.cuh");

const MIN_PLACES: usize = cuda_constant(SOURCE, "MIN_PLACES");
const MAX_PLACES: usize = cuda_constant(SOURCE, "MAX_PLACES");
const BYTES_PER_PLACE: usize = cuda_constant(SOURCE, "BYTES_PER_PLACE");
const REACH_BYTES: usize = cuda_constant(SOURCE, "REACH_BYTES");
const FIRST_HEAT_PARTS: usize = cuda_constant(SOURCE, "FIRST_HEAT_PARTS");
const BEAM: u32 = cuda_constant(SOURCE, "BEAM") as u32;
const PROFILE_BYTES: usize = cuda_constant(SOURCE, "PROFILE_BYTES");
const MAX_PROFILE_COST: u16 = cuda_constant(SOURCE, "MAX_PROFILE_COST") as u16;
const PLACES_PER_PROFILE: usize = cuda_constant(SOURCE, "PLACES_PER_PROFILE");
const CUT_COST: u32 = cuda_constant(SOURCE, "CUT_COST") as u32;
const UTF8_PLACE_COST: u32 = cuda_constant(SOURCE, "UTF8_PLACE_COST") as u32;
const UTF8_PRIOR: u32 = cuda_constant(SOURCE, "UTF8_PRIOR") as u32;
const BINARY_PLACE_COST: u32 = cuda_constant(SOURCE, "BINARY_PLACE_COST") as u32;
const BINARY_HEAD_START: u32 = cuda_constant(SOURCE, "BINARY_HEAD_START") as u32;

/// A byte with the two before it.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(super) struct Place {
    earlier: u8,
    before: u8,
    byte: u8,
}

impl Place {
    #[inline(always)]
    fn at(value: &[u8], at: usize) -> Self {
        match value[..=at] {
            [.., earlier, before, byte] => Self { earlier, before, byte },
            [before, byte] => Self { earlier: 0, before, byte },
            _ => Self { earlier: 0, before: 0, byte: value[0] },
        }
    }

    /// Its row of [`Model::starts`].
    #[inline(always)]
    fn context(self) -> usize {
        usize::from(self.before | self.earlier < 0x80) << u8::from(!is_letter(self.before))
    }
}

/// Room for the largest sample.
pub(super) type Sample = [Place; MAX_PLACES];

#[inline(always)]
fn is_letter(byte: u8) -> bool {
    (byte | 0x20).wrapping_sub(b'a') < 26
}

/// Bit `i` is set if byte `i` is above `7f`.
#[inline(always)]
fn high_bits(block: &[u8; 64]) -> u64 {
    let words = block.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let gathered =
        |word: u64| (word & 0x8080_8080_8080_8080).wrapping_mul(0x2_0408_1020_4081) >> 56;
    words.enumerate().fold(0, |bits, (index, word)| bits | gathered(word) << (8 * index))
}

#[inline(always)]
fn gather<'a>(value: &[u8], first: usize, room: &'a mut [Place]) -> &'a [Place] {
    let reach = &value[first..value.len().min(first + REACH_BYTES)];
    let (mut count, mut carry) = (0, 0);
    for (index, block) in reach.chunks(64).enumerate() {
        let high = block.try_into().map(high_bits).unwrap_or_else(|_| {
            let mut padded = [0; 64];
            padded[..block.len()].copy_from_slice(block);
            high_bits(&padded)
        });
        let mut left = (high | high << 1 | carry) & u64::MAX >> (64 - block.len());
        carry = high >> 63;
        while left != 0 {
            let Some(place) = room.get_mut(count) else { return room };
            *place = Place::at(value, first + 64 * index + left.trailing_zeros() as usize);
            count += 1;
            left &= left - 1;
        }
    }
    &room[..count]
}

#[inline(always)]
fn add<Sum: From<Cost> + std::ops::AddAssign, Cost: Copy>(sums: &mut [Sum], costs: &[Cost]) {
    sums.iter_mut().zip(costs).for_each(|(sum, &cost)| *sum += cost.into());
}

#[inline(always)]
fn add_pairs<const N: usize>(
    sums: &mut [u32],
    places: &[Place],
    part: impl Fn(&Followers) -> &[[u8; N]; 256],
) {
    let mut narrow = [0u16; N];
    for place in places {
        add(&mut narrow, &part(followers(place.before))[usize::from(place.byte)]);
    }
    add(sums, &narrow);
}

struct Costs {
    model: &'static Model,
    sums: [u32; CANDIDATES],
    /// How many candidates are still in the race.
    live: usize,
    /// A byte for each multi-byte candidate, all set if it has just read a lead byte.
    in_character: u64,
}

impl Costs {
    #[inline(always)]
    fn add_places(&mut self, places: &[Place]) {
        let (others, latin) = self.sums.split_at_mut(FIRST_LATIN);
        if self.live > FIRST_LATIN {
            add_pairs(latin, places, |followers| &followers.latin);
        }
        if self.live > MULTI_BYTE_CANDIDATES {
            add_pairs(others, places, |followers| &followers.others);
        }

        const EVEN_BYTES: u64 = 0x00ff_00ff_00ff_00ff;
        let Model { leads, starts, trails, .. } = self.model;
        let mut halves = [0; 2];
        for place in places {
            let byte = usize::from(place.byte);
            let trail = u64::from_le_bytes(trails[usize::from(place.before & 0x7f)][byte]);
            let start = u64::from_le_bytes(starts[place.context()][byte]);
            let costs = trail & self.in_character | start & !self.in_character;
            halves = [halves[0] + (costs & EVEN_BYTES), halves[1] + (costs >> 8 & EVEN_BYTES)];
            self.in_character = u64::from_le_bytes(leads[byte]) & !self.in_character;
        }
        for (candidate, sum) in self.sums[..MULTI_BYTE_CANDIDATES].iter_mut().enumerate() {
            *sum += u32::from((halves[candidate % 2] >> (candidate / 2 * 16)) as u16);
        }
    }

    #[inline(always)]
    fn add_profiles(&mut self, value: &[u8], first: usize, places: usize) {
        let window = &value[first.saturating_sub(PROFILE_BYTES / 2)..];
        let window = &window[..window.len().min(PROFILE_BYTES)];
        let mut symbols = [0; PROFILE_BYTES];
        for (symbol, &byte) in symbols.iter_mut().zip(window) {
            let other = if byte.is_ascii() { 0 } else { 31 };
            *symbol = if is_letter(byte) { byte % 32 } else { other };
        }
        let mut sums = [0u16; PROFILES];
        for pair in symbols[..window.len()].windows(2) {
            let row = usize::from(pair[0]) * 32 + usize::from(pair[1]);
            add(&mut sums, &self.model.letters[row % (32 * 32)]);
        }
        let least = sums.into_iter().fold(u16::MAX, u16::min);
        let weight = 1 + (places / PLACES_PER_PROFILE) as u32;
        let costs = sums.map(|sum| u32::from((sum - least).min(MAX_PROFILE_COST)) * weight);
        for (sum, &profile) in self.sums.iter_mut().zip(&self.model.profiles) {
            *sum += costs[usize::from(profile) % PROFILES];
        }
    }

    #[inline(always)]
    fn drop_laggards(&mut self) {
        for group in [FIRST_LATIN, MULTI_BYTE_CANDIDATES] {
            if group < self.live && self.best(group..self.live).0 > self.best(0..group).0 + BEAM {
                self.live = group;
            }
        }
    }

    /// The least cost among `candidates`, and the first one that has it.
    #[inline(always)]
    fn best(&self, candidates: Range<usize>) -> (u32, usize) {
        let keys = self.sums[candidates.clone()].iter().zip(candidates.start as u32..);
        let key = keys.fold(u32::MAX, |best, (sum, candidate)| best.min(sum << 8 | candidate));
        (key >> 8, usize::from(key as u8))
    }
}

fn fallback_cost(fallback: Encoding, places: u32) -> u32 {
    match fallback {
        Encoding::BINARY => (places * BINARY_PLACE_COST).saturating_sub(BINARY_HEAD_START),
        _ => places * UTF8_PLACE_COST + UTF8_PRIOR,
    }
}

/// `value` has a byte above `7f`. The lead means nothing unless it is wanted.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
pub(super) fn by_statistics(
    value: &[u8],
    fallback: Option<Encoding>,
    room: &mut Sample,
    wants_lead: bool,
) -> Verdict {
    let model: &Model = *MODEL;
    let first = encoding_rs::Encoding::ascii_valid_up_to(value);
    let limit = (value.len() / BYTES_PER_PLACE).clamp(MIN_PLACES, MAX_PLACES);
    let places = gather(value, first, &mut room[..limit]);

    let sums = from_fn(|candidate| model.priors[candidate].into());
    let mut costs = Costs { model, sums, live: CANDIDATES, in_character: 0 };
    let (mut done, mut heat_end) = (0, limit / FIRST_HEAT_PARTS);
    while heat_end < places.len() {
        costs.add_places(&places[done..heat_end]);
        costs.drop_laggards();
        (done, heat_end) = (heat_end, 2 * heat_end);
    }
    costs.add_places(&places[done..]);
    if costs.live > FIRST_LATIN {
        costs.add_profiles(value, first, places.len());
    }
    let is_whole = places.len() < limit && value.len() - first <= REACH_BYTES;
    if is_whole {
        let cuts = costs.in_character.to_le_bytes().map(|cut| u32::from(cut & 1) * CUT_COST);
        add(&mut costs.sums, &cuts);
    }

    let (mut least, mut winner) = costs.best(0..costs.live);
    // All bits are set for each byte of the value. Where the winner is not single-byte, any one
    // byte gives the same agreements.
    let mut present = [0u8; 256];
    present[usize::from(value[first])] = 0xff;
    if winner >= FIRST_SINGLE_BYTE {
        let (words, rest) = value.as_chunks();
        for &word in words {
            let word = u64::from_le_bytes(word);
            (0..8).for_each(|index| present[usize::from((word >> (8 * index)) as u8)] = 0xff);
        }
        rest.iter().for_each(|&byte| present[usize::from(byte)] = 0xff);
        for (index, block) in present.as_chunks().0.iter().enumerate() {
            let presence = &model.presence[64 * index..];
            let mut left = high_bits(block) & u64::from_le_bytes(model.telling[index]);
            while left != 0 {
                add(&mut costs.sums[..costs.live], &presence[left.trailing_zeros() as usize]);
                left &= left - 1;
            }
        }
        (least, winner) = costs.best(0..costs.live);
    }

    let to_beat = fallback.map_or(u32::MAX, |other| fallback_cost(other, places.len() as u32));
    if let Some(fallback) = fallback
        && least > to_beat
    {
        return Verdict::leading(fallback, least - to_beat);
    }

    let agreements = AGREEMENTS[usize::from(model.ranks[winner])].iter().zip(present);
    let same_text =
        agreements.fold(u64::MAX, |all, (ranks, present)| all & (ranks | !present as i8 as u64));
    let encoding = Encoding::known(model.ids[same_text.trailing_zeros() as usize]);
    if !wants_lead {
        return Verdict::leading(encoding, 0);
    }
    let rivals = costs.sums[..costs.live].iter().zip(model.ranks);
    let rival = rivals.filter(|(_, rank)| same_text >> rank & 1 == 0).map(|(&sum, _)| sum).min();
    Verdict::leading(encoding, rival.unwrap_or(u32::MAX).min(to_beat) - least)
}
