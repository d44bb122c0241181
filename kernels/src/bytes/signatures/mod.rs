//! The places where known file signatures, or other patterns, start.
//!
//! A result can be thousands of times the size of its input. So a search keeps only a few places
//! while it counts them all, and goes over its rows again if there are more and they are allowed.

mod dictionary;
pub(crate) mod gpu;
mod patterns;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray, StructArray};
use arrow_buffer::OffsetBuffer;

pub(crate) use dictionary::Check;
pub use patterns::Patterns;
use patterns::Size;

use crate::column::{
    Operand, Values, check_text_length, grow, list_array, list_items, reserved, structs,
};
use crate::device::{DeviceColumn, Module, Worker, cuda_constant};
use crate::executor::Job;
use crate::{Executor, Input, Options, Result};

const INDEX_BITS: usize = cuda_constant(include_str!("signatures.cu"), "INDEX_BITS");

/// A position among the bytes of all rows, above the index of the longest pattern there.
type Place = u64;

/// How many places are kept before all have been counted.
fn room(input_bytes: usize) -> usize {
    input_bytes / 64 + 1024
}

/// Every match in each value, overlapping or not, as a List of structs of `pos` and `name`. They
/// ascend by position, then by name.
pub fn find_signatures<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    patterns: &Patterns,
) -> Result<ArrayRef> {
    let column = Operand::new(input)?;
    let (places, options) = (Places::find(executor, &column, patterns)?, executor.options());
    let size_of = |value| {
        let mut size = Size::default();
        places.of(value).for_each(|(_, longest)| size += patterns.all[longest].size);
        size
    };
    let sizes: Vec<_> = (0..column.values.len()).map(size_of).collect();
    let total = |part: fn(&Size) -> u64| column.total(|value| part(&sizes[value]));
    check(options, total(|size| size.matches), total(|size| size.name_bytes))?;

    let matches =
        matches(patterns, (0..sizes.len()).flat_map(|value| places.of(value)), places.size)?;
    let lengths = sizes.iter().map(|size| size.matches as usize);
    column.expand(list_array(matches, lengths, column.values.nulls().cloned())?)
}

fn longest(place: Place) -> usize {
    (place % (1 << INDEX_BITS)) as usize
}

/// Where patterns start in each value of a column.
pub(crate) struct Places<'a> {
    all: Vec<Place>,
    size: Size,
    /// Where each value starts among the bytes, and among the places.
    starts: &'a [u64],
    firsts: Vec<usize>,
}

impl<'a> Places<'a> {
    pub fn find(executor: &mut Executor, column: &'a Operand, patterns: &Patterns) -> Result<Self> {
        let (starts, options) = (column.values.offsets(), executor.options());
        let mut job =
            Search { patterns, starts, options, size: Size::default(), places: Vec::new() };
        executor.run_on(&mut job, column)?;
        let (all, mut first) = (job.places, 0);
        let first_from = |start: &u64| {
            first += all[first..].iter().take_while(|&place| place >> INDEX_BITS < *start).count();
            first
        };
        Ok(Self { firsts: starts.iter().map(first_from).collect(), all, size: job.size, starts })
    }

    /// The positions in a value, ascending, each with the index of the longest pattern there.
    pub fn of(&self, value: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        let places = self.all[self.firsts[value]..self.firsts[value + 1]].iter();
        places.map(move |&place| {
            (((place >> INDEX_BITS) - self.starts[value]) as usize, longest(place))
        })
    }
}

fn check(options: Options, matches: u64, name_bytes: u64) -> Result<()> {
    options.check_output(matches * (size_of::<i64>() + size_of::<i32>()) as u64 + name_bytes)?;
    check_text_length(name_bytes)?;
    list_items(matches)
}

/// The structs for all places.
fn matches(
    patterns: &Patterns,
    places: impl Iterator<Item = (usize, usize)>,
    size: Size,
) -> Result<StructArray> {
    let mut positions = reserved(size.matches as usize)?;
    let mut ends = reserved(size.matches as usize + 1)?;
    let (mut names, mut here) = (reserved::<u8>(size.name_bytes as usize)?, Vec::new());
    ends.push(0);
    for (position, longest) in places {
        here.extend(patterns.with_shorter(longest));
        while let Some(pattern) = here.pop() {
            positions.push(position as i64);
            names.extend_from_slice(pattern.name.as_bytes());
            ends.push(names.len() as i32);
        }
    }
    let names = StringArray::try_new(OffsetBuffer::new(ends.into()), names.into(), None)?;
    structs([("pos", Arc::new(Int64Array::from(positions))), ("name", Arc::new(names))])
}

struct Search<'a> {
    patterns: &'a Patterns,
    starts: &'a [u64],
    options: Options,
    /// Of the rows that are done.
    size: Size,
    places: Vec<Place>,
}

impl Search<'_> {
    fn check(&self, size: Size) -> Result<()> {
        check(self.options, size.matches, size.name_bytes)
    }
}

impl Job<1> for Search<'_> {
    const MODULE: &'static Module = &gpu::MODULE;

    fn name(&self) -> &'static str {
        self.patterns.job
    }

    fn on_cpu(&mut self, [values]: [&Values; 1], rows: Range<usize>) -> Result<()> {
        let (patterns, starts) = (self.patterns, self.starts);
        let all = || {
            rows.clone().flat_map(|row| {
                let place =
                    move |(at, index)| (starts[row] + at as u64) << INDEX_BITS | index as u64;
                patterns.places(values.get(row)).map(place)
            })
        };
        self.places.truncate(self.size.places as usize);
        let (before, room) = (self.places.len(), room(values.bytes(rows.clone())));
        for place in all() {
            self.size += patterns.all[longest(place)].size;
            self.check(self.size)?;
            if self.places.len() < before + room {
                self.places.push(place);
            }
        }
        let missing = self.size.places as usize - self.places.len();
        if missing > 0 {
            grow(&mut self.places, missing)?;
            self.places.extend(all().skip(room));
        }
        Ok(())
    }

    fn device_bytes(&self, _: Range<usize>, bytes: usize) -> usize {
        gpu::device_bytes(self.patterns.table(), room(bytes))
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        [column]: [&DeviceColumn; 1],
        rows: Range<usize>,
    ) -> Result<()> {
        let (bytes, room) = (column.bytes(), room(column.bytes()));
        let search =
            gpu::Search::new(worker, column, self.starts[rows.start], self.patterns.table(), room)?;
        let (found, mut size) = (search.run(0..bytes)?, self.size);
        size += found;
        self.check(size)?;
        grow(&mut self.places, found.places as usize)?;
        if found.places <= room as u64 {
            search.append_places(found, &mut self.places)?;
        } else {
            for start in (0..bytes).step_by(room) {
                let found = search.run(start..bytes.min(start + room))?;
                search.append_places(found, &mut self.places)?;
            }
        }
        self.size = size;
        Ok(())
    }
}
