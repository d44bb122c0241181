//! Compares each query with 32 held rows at a time, which stay in the core's first cache.
//!
//! Under a tight limit most runs are *screened* out with a fraction of the counting: the OR of two
//! words of differences has no more ones than both together, and for unrelated values about 48.

use std::ops::Range;

use multiversion::multiversion;

use super::{Rule, counts_of};
use crate::bits::rows::distance;
use crate::join::{Pair, Rows, Run, Window};

const RUN_ROWS: usize = 32;

/// A longer value fills the vectors by itself, and 32 of them would not stay in the cache.
const MAX_TRANSPOSED_BYTES: usize = 512;

/// With fewer queries, transposing the held rows costs more than it saves.
const MIN_ROWS_TO_TRANSPOSE: usize = 4;

/// The same word of each row of a run.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Plane([u64; RUN_ROWS]);

/// Held rows, ready for any number of queries.
pub(super) struct Block<'a> {
    rule: &'a Rule,
    values: Rows<'a>,
    /// Those of each run in turn, unless the rows are compared where they lie.
    planes: Option<Vec<Plane>>,
}

impl<'a> Block<'a> {
    pub fn new(rule: &'a Rule, Window { rows: values, queries, .. }: Window<'a>) -> Self {
        let pays = rule.bytes <= MAX_TRANSPOSED_BYTES && queries >= MIN_ROWS_TO_TRANSPOSE;
        let planes = pays.then(|| {
            let count = values.len().div_ceil(RUN_ROWS) * rule.words();
            let mut planes = vec![Plane([0; RUN_ROWS]); count];
            for (index, value) in values.iter().enumerate() {
                let of_run = &mut planes[index / RUN_ROWS * rule.words()..];
                for (plane, word) in of_run.iter_mut().zip(words(value)) {
                    plane.0[index % RUN_ROWS] = word;
                }
            }
            planes
        });
        Self { rule, values, planes }
    }

    pub fn find(&self, queries: &[&[u8]], rows: Range<usize>, runs: &mut Vec<Run>) {
        let Rule { limit, wants_far, .. } = *self.rule;
        let mut query_words = Vec::new();
        if self.planes.is_some() {
            queries.iter().for_each(|query| query_words.extend(words(query)));
        }
        let mut near = vec![0; queries.len()];
        for index in rows.start / RUN_ROWS..rows.end.div_ceil(RUN_ROWS) {
            let first = index * RUN_ROWS;
            match &self.planes {
                Some(planes) => {
                    let planes = &planes[index * self.rule.words()..][..self.rule.words()];
                    compare_planes(&query_words, planes, limit, &mut near);
                }
                None => {
                    let theirs = self.values.slice(first..rows.end.min(first + RUN_ROWS));
                    for (near, query) in near.iter_mut().zip(queries) {
                        *near = compare_rows(query, theirs, limit);
                    }
                }
            }
            let flip = if wants_far { u32::MAX } else { 0 };
            for (first_query, near) in (0..).step_by(64).zip(near.chunks(64)) {
                if near.iter().fold(0, |any, near| any | near ^ flip) != 0 {
                    let all = (first_query..).zip(near).map(|(query, near)| Run {
                        query,
                        first_row: first as u32,
                        mask: near ^ flip,
                    });
                    runs.extend(all.filter(|run| run.mask != 0));
                }
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
pub(super) fn verify(
    rule: &Rule,
    query: (u32, &[u8]),
    held: Rows,
    candidates: &[u32],
    pairs: &mut Vec<Pair>,
) {
    let (query, ours) = query;
    let mut judge = |row, distance: u64| {
        if (distance < rule.limit) != rule.wants_far {
            pairs.push(Pair { query, row, counts: counts_of(distance) });
        }
    };
    // With the length known, a pair takes a few instructions.
    if let Ok(&ours) = <&[u8; 8]>::try_from(ours) {
        let held = Rows { row_bytes: 8, ..held };
        held.visit(candidates, |row, theirs| judge(row, distance(theirs, &ours)));
    } else {
        held.visit(candidates, |row, theirs| judge(row, distance(theirs, ours)));
    }
}

#[inline]
fn words(value: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, tail) = value.as_chunks();
    let tail = tail.iter().map(|&byte| u64::from(byte)).reduce(|word, byte| word << 8 | byte);
    whole.iter().map(|&word| u64::from_ne_bytes(word)).chain(tail)
}

/// How many pairs of words it takes to screen out nearly all runs of unrelated values, or 0 if the
/// values have too few. The margin is three standard deviations.
fn screened_pairs(words: usize, limit: u64) -> usize {
    let is_enough =
        |&pairs: &usize| 48.0 * pairs as f64 - 10.4 * (pairs as f64).sqrt() >= limit as f64;
    (1..=words / 2).find(is_enough).unwrap_or(0)
}

/// For the words of each query, the mask of the near rows in `planes`.
#[multiversion(targets("x86_64+avx512dq+avx512vl+avx512vpopcntdq", "x86_64+avx2"))]
fn compare_planes(left: &[u64], planes: &[Plane], limit: u64, near: &mut [u32]) {
    // A single plane stays in the registers for all queries.
    match planes {
        &[plane] => compare_each(left, &[plane], limit, near),
        _ => compare_each(left, planes, limit, near),
    }
}

#[inline(always)]
fn compare_each(left: &[u64], planes: &[Plane], limit: u64, near: &mut [u32]) {
    let screen = &planes.as_chunks::<2>().0[..screened_pairs(planes.len(), limit)];
    // A sum starts so far below zero that its sign says whether the pair is near.
    let start = [limit.wrapping_neg(); RUN_ROWS];
    let has_near = |sums: &[u64; RUN_ROWS]| sums.iter().fold(0, |any, sum| any | sum) >> 63 != 0;
    for (ours, near) in left.chunks_exact(planes.len()).zip(near) {
        *near = 0;
        if !screen.is_empty() {
            let mut sums = start;
            for ([a, next_a], [b, next_b]) in ours.as_chunks().0.iter().zip(screen) {
                for (sum, (b, next_b)) in sums.iter_mut().zip(b.0.iter().zip(&next_b.0)) {
                    *sum = sum.wrapping_add((a ^ b | next_a ^ next_b).count_ones().into());
                }
            }
            if !has_near(&sums) {
                continue;
            }
        }
        let mut sums = start;
        for (a, plane) in ours.iter().zip(planes) {
            for (sum, b) in sums.iter_mut().zip(&plane.0) {
                *sum = sum.wrapping_add((a ^ b).count_ones().into());
            }
        }
        if has_near(&sums) {
            *near = signs(std::array::from_fn(|row| (sums[row] >> 32) as u32));
        }
    }
}

/// Inlined, or given the sums themselves, this would keep those of every run out of the registers.
#[inline(never)]
fn signs(high_halves: [u32; RUN_ROWS]) -> u32 {
    high_halves.iter().rfold(0, |mask, half| mask << 1 | half >> 31)
}

/// The mask of the near rows among `theirs`.
#[multiversion(targets("x86_64+avx512vl+avx512vpopcntdq", "x86_64+avx2+popcnt"))]
fn compare_rows(ours: &[u8], theirs: Rows, limit: u64) -> u32 {
    let mut near = 0;
    for (lane, theirs) in theirs.iter().enumerate() {
        near |= u32::from(distance(theirs, ours) < limit) << lane;
    }
    near
}
