//! cuDDL's reference deltas: the counts against a near copy follow from those against its base, and
//! from the few buckets in which the two differ.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use multiversion::multiversion;

use super::Rule;
use crate::column::Values;
use crate::join::{BLOCK_ROWS, Method, Rows, Window};
use crate::sketch::cpu::{compare, find_changes};
use crate::sketch::families::{MIN_BUCKETS, find_bases};
use crate::sketch::format::registers;
use crate::sketch::measures::Counts;
use crate::{Executor, Result};

/// The queries that the CPU corrects together.
pub(super) const LANES: usize = 64;

/// A child differs in at most one of this many buckets.
pub(super) const BUCKETS_PER_CHANGE: usize = 12;

/// When deltas pay on one device.
struct Terms {
    /// How many queries a block must meet, to make up for finding its families.
    queries: usize,
    /// The cost of a base, and of a child that differs in all buckets, in screenings.
    base: f32,
    child: f32,
}

const CPU_TERMS: Terms = Terms { queries: 512, base: 3.5, child: 5.0 };
const GPU_TERMS: Terms = Terms { queries: 4 * BLOCK_ROWS, base: 200.0, child: 20.0 };

pub(super) struct Change {
    pub bucket: u16,
    pub before: u16,
    pub after: u16,
}

pub(super) struct Family {
    pub base: u32,
    pub children: Vec<(u32, Vec<Change>)>,
}

/// The families within each block of the held rows, found once it has met enough queries.
pub(super) struct Kinship {
    blocks: Vec<(AtomicUsize, OnceLock<Vec<Family>>)>,
    method: Method,
}

impl Kinship {
    pub fn new(rows: usize, method: Method) -> Self {
        Self {
            blocks: (0..rows.div_ceil(BLOCK_ROWS)).map(|_| Default::default()).collect(),
            method,
        }
    }

    /// The window's families that are worth it on a device, and its other rows.
    pub fn split(&self, window: &Window, is_gpu: bool) -> Result<(Vec<&Family>, Vec<u32>)> {
        let (terms, buckets) =
            (if is_gpu { GPU_TERMS } else { CPU_TERMS }, registers(window.rows.get(0)).len());
        let mut chosen = Vec::new();
        if let Some((met, families)) = window.block.map(|block| &self.blocks[block])
            && self.method != Method::Screening
            && buckets >= MIN_BUCKETS
        {
            let before = met.fetch_add(window.queries, Relaxed);
            let is_forced = self.method == Method::Deltas;
            let (is_due, is_wide) =
                (before + window.queries >= terms.queries, window.queries >= LANES);
            // A core waits for the one that finds them. The GPU screens a block in less time.
            if is_forced || (is_due && if is_gpu { before < terms.queries } else { is_wide }) {
                let mut outcome = Ok(());
                families.get_or_init(|| {
                    find_families(window.rows)
                        .map_err(|error| outcome = Err(error))
                        .unwrap_or_default()
                });
                outcome?;
            }
            let is_chosen = |of: &&Family| is_forced || (is_wide && of.pays(&terms, buckets));
            chosen.extend(families.get().into_iter().flatten().filter(is_chosen));
        }
        let mut is_single = vec![true; window.rows.len()];
        for family in &chosen {
            is_single[family.base as usize] = false;
            family.children.iter().for_each(|(row, _)| is_single[*row as usize] = false);
        }
        Ok((chosen, (0..).zip(is_single).filter_map(|(row, is)| is.then_some(row)).collect()))
    }
}

fn find_families(sketches: Rows) -> Result<Vec<Family>> {
    let limit = registers(sketches.get(0)).len() / BUCKETS_PER_CHANGE;
    let values = Values::scattered(sketches.iter().collect(), None);
    let (mut families, mut changed) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (row, base) in find_bases(&mut Executor::for_cpu(), &values, limit)?.iter().enumerate() {
        let Some(base) = base else { continue };
        let (before, after) = (sketches.get(base.row), sketches.get(row));
        find_changes(before, after, &mut changed);
        let at = |sketch, bucket: u16| u16::from_le_bytes(registers(sketch)[usize::from(bucket)]);
        let change =
            |&bucket: &u16| Change { bucket, before: at(before, bucket), after: at(after, bucket) };
        families
            .entry(base.row as u32)
            .or_default()
            .push((row as u32, changed.iter().map(change).collect()));
    }
    Ok(families.into_iter().map(|(base, children)| Family { base, children }).collect())
}

/// Up to [`LANES`] queries, and their registers by bucket.
pub(super) struct Transposed<'a> {
    sketches: &'a [&'a [u8]],
    buckets: Vec<[i16; LANES]>,
}

/// Vector units compare signed numbers.
fn signed(register: u16) -> i16 {
    register as i16 ^ i16::MIN
}

const EMPTY: i16 = i16::MIN;

impl<'a> Transposed<'a> {
    pub fn new(sketches: &'a [&'a [u8]], buckets: usize) -> Self {
        let mut buckets = vec![[EMPTY; LANES]; buckets];
        for (lane, sketch) in sketches.iter().enumerate() {
            for (bucket, &register) in buckets.iter_mut().zip(registers(sketch)) {
                bucket[lane] = signed(u16::from_le_bytes(register));
            }
        }
        Self { sketches, buckets }
    }
}

impl Family {
    fn pays(&self, terms: &Terms, buckets: usize) -> bool {
        let changes: usize = self.children.iter().map(|(_, changes)| changes.len()).sum();
        terms.base + terms.child * changes as f32 / buckets as f32
            <= 1.0 + self.children.len() as f32
    }

    /// Calls `note` with the lane and the member's row of each near pair.
    pub fn find(
        &self,
        rule: &Rule,
        queries: &Transposed,
        held: Rows,
        mut note: impl FnMut(usize, u32),
    ) {
        let base = held.get(self.base as usize);
        let of_base: Vec<_> = queries.sketches.iter().map(|query| compare(query, base)).collect();
        let children = self.children.iter().map(|(row, changes)| (*row, &changes[..]));
        for (row, changes) in children.chain([(self.base, &[][..])]) {
            let [lower, higher, both_empty] = corrections(&queries.buckets, changes);
            for (lane, base) in of_base.iter().enumerate() {
                let counts = Counts {
                    lower: base.lower.wrapping_add_signed(lower[lane].into()),
                    higher: base.higher.wrapping_add_signed(higher[lane].into()),
                    equal: base.equal.wrapping_add_signed(
                        (-lower[lane] - higher[lane] - both_empty[lane]).into(),
                    ),
                };
                if rule.is_near(counts) {
                    note(lane, row);
                }
            }
        }
    }
}

/// What the changes add to each lane's lower, higher and empty buckets.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
fn corrections(buckets: &[[i16; LANES]], changes: &[Change]) -> [[i16; LANES]; 3] {
    let [mut lower, mut higher, mut both_empty] = [[0; LANES]; 3];
    for &Change { bucket, before, after } in changes {
        let (registers, before, after) =
            (&buckets[usize::from(bucket)], signed(before), signed(after));
        for ((lower, higher), &register) in lower.iter_mut().zip(&mut higher).zip(registers) {
            *lower += i16::from(register < after) - i16::from(register < before);
            *higher += i16::from(register > after) - i16::from(register > before);
        }
        if before.min(after) == EMPTY {
            let step = if after == EMPTY { 1 } else { -1 };
            for (both_empty, &register) in both_empty.iter_mut().zip(registers) {
                *both_empty += if register == EMPTY { step } else { 0 };
            }
        }
    }
    [lower, higher, both_empty]
}
