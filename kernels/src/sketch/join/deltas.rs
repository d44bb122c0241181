//! cuDDL's reference deltas: the counts against a near copy follow from those against its base, and
//! from the few buckets in which the two differ.

use std::collections::BTreeMap;

use multiversion::multiversion;

use super::Rule;
use crate::column::Values;
use crate::sketch::cpu::{compare, find_changes};
use crate::sketch::families::{MIN_BUCKETS, find_bases};
use crate::sketch::format::registers;
use crate::sketch::measures::Counts;
use crate::{Executor, Result};

/// The left rows that are corrected together.
pub(super) const LANES: usize = 64;

/// A child differs in at most one of this many buckets, and so costs under half of a screening.
const BUCKETS_PER_CHANGE: usize = 12;

/// A base is compared in full, which costs two to three screenings.
const MIN_CHILDREN: usize = 4;

/// Up to [`LANES`] left rows, and their registers by bucket.
pub(super) struct Transposed<'a> {
    sketches: Vec<&'a [u8]>,
    buckets: Vec<[i16; LANES]>,
}

/// Vector units compare signed numbers.
fn signed(register: [u8; 2]) -> i16 {
    i16::from_le_bytes(register) ^ i16::MIN
}

const EMPTY: i16 = i16::MIN;

impl<'a> Transposed<'a> {
    pub fn new(left: &Values<'a>, rows: &[usize], buckets: usize) -> Self {
        let sketches: Vec<_> = rows.iter().map(|&row| left.get(row)).collect();
        let mut buckets = vec![[EMPTY; LANES]; buckets];
        for (lane, sketch) in sketches.iter().enumerate() {
            buckets
                .iter_mut()
                .zip(registers(sketch))
                .for_each(|(bucket, &register)| bucket[lane] = signed(register));
        }
        Self { sketches, buckets }
    }
}

struct Change {
    bucket: u16,
    before: i16,
    after: i16,
}

pub(super) struct Family {
    base: usize,
    children: Vec<(usize, Vec<Change>)>,
}

/// Takes the families that are worth it out of `rows`, which are checked and not NULL.
pub(super) fn families(sketches: &Values, rows: &mut Vec<usize>) -> Result<Vec<Family>> {
    let buckets = rows.first().map_or(0, |&row| registers(sketches.get(row)).len());
    if buckets < MIN_BUCKETS {
        return Ok(Vec::new());
    }
    let own = Values::scattered(rows.iter().map(|&row| sketches.get(row)).collect(), None);
    let mut children = BTreeMap::<_, Vec<_>>::new();
    let bases = find_bases(&mut Executor::for_cpu(), &own, buckets / BUCKETS_PER_CHANGE)?;
    for (&row, base) in rows.iter().zip(&bases) {
        base.inspect(|base| children.entry(base.row).or_default().push(row));
    }
    children.retain(|_, children| children.len() >= MIN_CHILDREN);

    let mut changed = Vec::new();
    let mut child = |base: usize, row: usize| {
        let (before, after) = (sketches.get(base), sketches.get(row));
        find_changes(before, after, &mut changed);
        let at = |sketch, bucket: u16| signed(registers(sketch)[usize::from(bucket)]);
        let change =
            |&bucket: &u16| Change { bucket, before: at(before, bucket), after: at(after, bucket) };
        (row, changed.iter().map(change).collect())
    };
    let family = |(&base, children): (&usize, &Vec<usize>)| Family {
        base: rows[base],
        children: children.iter().map(|&row| child(rows[base], row)).collect(),
    };
    let families = children.iter().map(family).collect();
    let mut heads = bases.iter().enumerate().map(|(own, base)| base.map_or(own, |base| base.row));
    rows.retain(|_| heads.next().is_some_and(|head| !children.contains_key(&head)));
    Ok(families)
}

impl Family {
    /// Calls `note` with the lane and the member's row of each near pair.
    pub fn find(
        &self,
        rule: &Rule,
        left: &Transposed,
        right: &Values,
        mut note: impl FnMut(usize, usize),
    ) {
        let of_base: Vec<_> =
            left.sketches.iter().map(|sketch| compare(sketch, right.get(self.base))).collect();
        let children = self.children.iter().map(|(row, changes)| (*row, &changes[..]));
        for (row, changes) in children.chain([(self.base, &[][..])]) {
            let [lower, higher, both_empty] = corrections(&left.buckets, changes);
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
        let registers = &buckets[usize::from(bucket)];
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
