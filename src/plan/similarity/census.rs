//! How many left rows have each of a join's keys.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::common::JoinSide;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::normalize_float_zero;
use datafusion::error::Result;

use super::condition::Condition;
use super::keys::presence;

/// If a row has no more others with its key than this, testing them all beats a search.
const FEW_ROWS: usize = 8;

pub(super) struct Census {
    condition: Arc<Condition>,
    /// By the key's hash.
    counts: HashMap<u64, usize, RandomState>,
}

impl Census {
    pub fn of(condition: &Arc<Condition>, left: &[RecordBatch]) -> Result<Self> {
        let mut census = Self { condition: Arc::clone(condition), counts: HashMap::default() };
        for batch in left {
            for hash in census.hashes(batch, JoinSide::Left)?.into_iter().flatten() {
                *census.counts.entry(hash).or_default() += 1;
            }
        }
        Ok(census)
    }

    /// Whether the keys leave so few pairs that DataFusion's own join is best.
    pub fn is_selective(&self) -> bool {
        let pairs: usize = self.counts.values().map(|count| count * count).sum();
        pairs <= FEW_ROWS * self.counts.values().sum::<usize>()
    }

    /// Which right rows have the key of a left one.
    pub fn partnered(&self, right: &RecordBatch) -> Result<BooleanArray> {
        let has_partner =
            |hash: Option<u64>| Some(hash.is_some_and(|hash| self.counts.contains_key(&hash)));
        Ok(self.hashes(right, JoinSide::Right)?.into_iter().map(has_partner).collect())
    }

    /// `None` for a key that equals nothing.
    fn hashes(&self, batch: &RecordBatch, side: JoinSide) -> Result<Vec<Option<u64>>> {
        let (keys, mut columns) = (&self.condition.keys, Vec::new());
        for key in keys.equalities().map(|key| &key[side]) {
            columns.push(normalize_float_zero(&key.evaluate(batch)?.into_array(batch.num_rows())?));
        }
        let (mut hashes, can_match) = (vec![0; batch.num_rows()], presence(keys.nulls(&columns)));
        create_hashes(&columns, self.counts.hasher(), &mut hashes)?;
        Ok(hashes
            .into_iter()
            .enumerate()
            .map(|(row, hash)| can_match(row).then_some(hash))
            .collect())
    }
}
