//! Rows of one side, ready to be searched by those of the other.

use std::sync::Arc;

use bytefusion_kernels::search::{Host, Search};
use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::common::{JoinSide, exec_err};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;

use super::join::Join;
use super::keys::{Directory, presence};
use super::part::{Filling, Marks, Part, held_bytes, values_and_keys};
use crate::batch_bytes::batch_bytes;
use crate::search_host::SearchHost;
use crate::session::execution_error;

pub(super) struct Held {
    pub side: JoinSide,
    pub parts: Vec<Arc<Part>>,
    /// Where each part starts among all rows.
    part_starts: Vec<u32>,
    /// The row at each place of the search. Those that can match nothing have none.
    rows: Vec<u32>,
    pub directory: Directory,
    pub search: Search,
    pub reservation: MemoryReservation,
}

impl Held {
    /// The reservation is resized to what it keeps of the trimmed batches. The search has its own.
    pub fn new(
        join: &Join,
        side: JoinSide,
        batches: Vec<RecordBatch>,
        mut marks: Marks,
        host: SearchHost,
        reservation: MemoryReservation,
    ) -> Result<Self> {
        let (condition, mut starts, mut rows) = (&join.condition, vec![0], Vec::new());
        if i32::try_from(batches.iter().map(RecordBatch::num_rows).sum::<usize>()).is_err() {
            return exec_err!("{}: a join holds fewer than 2^31 rows", condition.function);
        }
        let (values, keys): (Vec<_>, Vec<_>) =
            batches.iter().map(|batch| values_and_keys(join, side, batch)).unzip();
        for (&values, keys) in values.iter().zip(&keys) {
            let (can_match, first) = (
                presence(condition.keys.nulls(keys).iter().chain([values])),
                starts[starts.len() - 1],
            );
            rows.extend(
                (0..values.len()).filter(|&row| can_match(row)).map(|row| first + row as u32),
            );
            starts.push(first + values.len() as u32);
        }
        let directory = Directory::new(&condition.keys, side, &keys, &mut rows)?;

        let room: usize = batches.iter().map(|batch| held_bytes(join, side, batch)).sum();
        let host = host.with_room_of(&reservation, room.min(reservation.size()));
        let values: Vec<_> = values.into_iter().map(|values| values.as_ref()).collect();
        let places = rows.iter().map(|&row| place_of(&starts, row));
        let search = Search::new(
            condition.criterion(side),
            &values,
            places,
            &(Arc::new(host) as Arc<dyn Host>),
        )
        .map_err(|error| execution_error(condition.function, error))?;

        let (mut lists, mut filling) = (Vec::<Vec<_>>::new(), Filling::default());
        let columns: Vec<_> = (0..join.inputs[side].schema().fields().len()).collect();
        for batch in batches {
            let batch = batch.project(&columns)?;
            match lists.last_mut().filter(|_| filling.admit(&batch)) {
                Some(list) => list.push(batch),
                None => {
                    filling = Filling::default();
                    filling.admit(&batch);
                    lists.push(vec![batch]);
                }
            }
        }
        let (mut parts, mut part_starts) = (Vec::new(), vec![0]);
        let mut bytes = directory.allocated_bytes() + size_of_val(&rows[..]);
        for list in lists {
            let part = Part::new(
                join,
                side,
                &list,
                marks.take(list.iter().map(RecordBatch::num_rows).sum()),
            )?;
            bytes += batch_bytes(&part.rows) + part.own_bytes();
            part_starts.push(part_starts[parts.len()] + part.len() as u32);
            parts.push(Arc::new(part));
        }
        // They are in memory by now, and the batches that they came from had room.
        reservation.resize(bytes);
        Ok(Self { side, parts, part_starts, rows, directory, search, reservation })
    }

    /// How many rows can match.
    pub fn places(&self) -> usize {
        self.rows.len()
    }

    /// The part and the row there, of a place in the search.
    #[inline]
    pub fn locate(&self, place: u32) -> (usize, usize) {
        place_of(&self.part_starts, self.rows[place as usize])
    }

    pub fn are_all_marked(&self) -> bool {
        (0..self.rows.len() as u32)
            .map(|place| self.locate(place))
            .all(|(part, row)| self.parts[part].marks.get(row))
    }
}

#[inline]
fn place_of(starts: &[u32], row: u32) -> (usize, usize) {
    let index = starts.partition_point(|&start| start <= row) - 1;
    (index, (row - starts[index]) as usize)
}
