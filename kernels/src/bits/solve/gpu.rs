use std::hash::{BuildHasher, RandomState};

use bytemuck::{Pod, Zeroable};

use super::search::{Outcome, Problem};
use crate::Result;
use crate::column::reserved;
use crate::device::{DeviceColumn, Grid, Kernel, Module, WARP_LANES, Worker};

pub(super) static MODULE: Module =
    Module { name: "xor_solve", ptx: include_str!("../../../ptx/xor_solve.ptx") };
static LOAD: Kernel = MODULE.kernel(c"xor_load");
static CHAIN: Kernel = MODULE.kernel(c"xor_chain");
static PAIR: Kernel = MODULE.kernel(c"xor_pair");
static SIFT: Kernel = MODULE.kernel(c"xor_sift");
static LIST: Kernel = MODULE.kernel(c"xor_list");

/// The table is at most half full.
const SLOTS_PER_KEY: usize = 2;

/// Enough to fill the largest card. Each takes suspects until none is left.
const SIFTING_WARPS: usize = 8192;

// These four are mirrored in xor_solve.cu.
type Parents = [u32; 2];
type Slot = [u32; 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tally {
    pairs: u64,
    items: u32,
    suspects: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Round {
    values: u64,
    merged: u64,
    levels: u64,
    suspects: u64,
    slots: u64,
    links: u64,
    tally: u64,
    slot_count: u64,
    seed: u64,
    room: u64,
    items: u32,
    height: u32,
    words: u32,
    rest_words: u32,
    rest_bits: u32,
    checks_all: u32,
}

/// The words of an item in each of two buffers, which take turns to be read and written.
fn buffer_words(problem: &Problem) -> [usize; 2] {
    [problem.round(1).words(), problem.round(1).rest_words()]
}

/// All that [`solve`] allocates.
pub(super) fn scratch_bytes(problem: &Problem, room: usize) -> usize {
    let item_bytes = buffer_words(problem).iter().sum::<usize>() * size_of::<u64>()
        + (problem.k + 1) * size_of::<Parents>()
        + SLOTS_PER_KEY * size_of::<Slot>()
        + size_of::<u32>();
    room * item_bytes + size_of::<Tally>()
}

fn threads(count: usize) -> Grid {
    Grid::new(count.div_ceil(WARP_LANES), WARP_LANES)
}

/// `input` is the values end to end. `room` is at least their number, and a solution's size.
pub(super) fn solve(
    worker: &Worker,
    problem: &Problem,
    input: &DeviceColumn,
    room: usize,
    checks_all: bool,
) -> Result<Outcome> {
    assert!(input.bytes() == problem.rows * problem.value_bytes);
    assert!(room >= problem.rows.max(1 << problem.k));
    let [even_words, odd_words] = buffer_words(problem);
    let slots = worker.allocate::<Slot>(SLOTS_PER_KEY * room)?;
    let (links, tally) = (worker.allocate::<u32>(room)?, worker.allocate::<Tally>(1)?);
    let mut round = Round {
        values: worker.allocate::<u64>(room * even_words)?.address(),
        merged: worker.allocate::<u64>(room * odd_words)?.address(),
        levels: worker.allocate::<Parents>(room * problem.k)?.address(),
        suspects: worker.allocate::<Parents>(room)?.address(),
        slots: slots.address(),
        links: links.address(),
        tally: tally.address(),
        // No input can then be made to crowd one part of the table.
        seed: RandomState::new().hash_one(()),
        room: room as u64,
        items: problem.rows as u32,
        checks_all: checks_all.into(),
        ..Round::zeroed()
    };
    let read_tally = || worker.fetch(&tally).map(|read| read[0]);

    let shape = [problem.rows, problem.value_bytes, even_words].map(|number| number as u32);
    let arguments = (input.data::<u8>().address(), shape, round.values);
    // SAFETY: the input is this long, and there is room for the words of each row.
    unsafe { worker.launch(&LOAD, threads(problem.rows * even_words), arguments) }?;

    for step in (1..=problem.k).map(|height| problem.round(height)) {
        let items = round.items as usize;
        let table = slots.first(SLOTS_PER_KEY * items.min(1 << step.key_bits.min(32)));
        round = Round {
            slot_count: table.len() as u64,
            height: step.height as u32,
            words: step.words() as u32,
            rest_words: step.rest_words() as u32,
            rest_bits: step.rest_bits as u32,
            ..round
        };
        worker.clear(&table)?;
        worker.clear(&tally)?;
        // SAFETY: the items are within the room, and the table has a free slot for every key.
        unsafe { worker.launch(&CHAIN, threads(items), (round,)) }?;
        let pairs = read_tally()?.pairs;
        if pairs > room as u64 {
            return Ok(Outcome::Crowded { round: step.height, pairs });
        }
        let sifters = Grid::new(SIFTING_WARPS.min(pairs as usize), WARP_LANES);
        // SAFETY: there is room for every pair as a suspect and as an item, and values only shrink.
        unsafe {
            worker.launch(&PAIR, threads(items), (round,))?;
            worker.launch(&SIFT, sifters, (round,))?;
        }
        (round.items, round.values, round.merged) =
            (read_tally()?.items, round.merged, round.values);
    }

    problem.check_solutions(round.items as usize)?;
    let total = (round.items as usize) << problem.k;
    let mut leaves = reserved(total)?;
    while leaves.len() < total {
        let part = links.first(total - leaves.len());
        let arguments = (round, leaves.len() as u64, part.len() as u64, part.address());
        // SAFETY: the last level has these leaves, and `part` has room for them.
        unsafe { worker.launch(&LIST, threads(part.len()), arguments) }?;
        worker.download(&part, &mut leaves)?;
    }
    Ok(Outcome::Solved(leaves))
}
