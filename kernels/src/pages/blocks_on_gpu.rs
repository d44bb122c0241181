//! Sends blocks to the GPU as they are stored, and decompresses them there.

use super::block::{Block, Packing};
use crate::codec::gpu::{self as codec, Elements};
use crate::column::running_total;
use crate::device::{DeviceBuffer, DeviceColumn, PADDING_BYTES, Worker};
use crate::snappy::gpu::PieceList;
use crate::{Choice, Result};

/// The device memory that [`decode`] takes for a block, unless it is far denser than text.
pub(super) fn footprint(block: &Block) -> usize {
    let (stored, decoded) = (block.stored_bytes, block.decoded_bytes());
    stored
        + match &block.packing {
            Packing::Plain => 0,
            Packing::Snappy(snappy) => decoded + snappy.scratch_bytes(),
            Packing::Other(..) => decoded + codec::scratch_bytes(stored, decoded),
        }
}

/// The address of each block once it is decompressed, in a padded buffer. One that the kernels refuse is
/// left to the CPU, which reads it or says why not.
pub(super) fn decode(worker: &Worker, blocks: &[&Block]) -> Result<Vec<u64>> {
    let offsets = running_total(blocks.iter().map(|block| block.stored_bytes as u64));
    let stored = upload(worker, blocks, offsets[blocks.len()] as usize)?;
    let in_place = |(block, offset): (&&Block, &u64)| {
        matches!(block.packing, Packing::Plain).then_some(stored.address() + offset)
    };
    let mut addresses: Vec<_> = blocks.iter().zip(&offsets).map(in_place).collect();
    if blocks.iter().any(|block| matches!(block.packing, Packing::Snappy(_))) {
        decode_snappy(worker, blocks, &stored, &offsets, &mut addresses)?;
    }
    if blocks.iter().any(|block| matches!(block.packing, Packing::Other(..))) {
        decode_others(
            worker,
            blocks,
            &DeviceColumn::adopt(worker, &stored, &offsets)?,
            &mut addresses,
        )?;
    }
    let or_from_cpu = |(address, block): (Option<u64>, &&Block)| {
        address.map_or_else(
            || Ok(worker.upload(&[&block.decode()?[..], &[0; PADDING_BYTES]].concat())?.address()),
            Ok,
        )
    };
    addresses.into_iter().zip(blocks).map(or_from_cpu).collect()
}

/// Reads the blocks from their storage straight into pinned memory, end to end and padded. Their
/// checksums are taken there, while the bytes are in the cache.
fn upload<'w>(worker: &'w Worker, blocks: &[&Block], bytes: usize) -> Result<DeviceBuffer<'w, u8>> {
    let (mut rest, mut done, mut checksum) = (blocks, 0, None);
    worker.upload_with(bytes + PADDING_BYTES, |mut room| {
        while let Some(block) = rest.first().filter(|_| !room.is_empty()) {
            let part;
            (part, room) = room.split_at_mut(room.len().min(block.stored_bytes - done));
            block.read(done, part)?;
            checksum = if done == 0 { block.checksum } else { checksum }
                .map(|checksum| checksum.after(part));
            done += part.len();
            if done == block.stored_bytes {
                block.verify(checksum)?;
                (rest, done) = (&rest[1..], 0);
            }
        }
        room.fill(0);
        Ok(())
    })
}

fn decode_snappy(
    worker: &Worker,
    blocks: &[&Block],
    stored: &DeviceBuffer<u8>,
    offsets: &[u64],
    addresses: &mut [Option<u64>],
) -> Result<()> {
    let (mut pieces, mut places, mut bytes) = (PieceList::default(), Vec::new(), 0);
    for (place, block) in blocks.iter().enumerate() {
        let Packing::Snappy(snappy) = &block.packing else { continue };
        snappy.add_to(&mut pieces, offsets[place] as usize, bytes);
        places.push((place, bytes as u64));
        bytes += snappy.decoded_bytes();
    }
    let decoded = worker.allocate::<u8>(bytes + PADDING_BYTES)?;
    worker.clear(&decoded.last(PADDING_BYTES))?;
    places.iter().for_each(|&(place, at)| addresses[place] = Some(decoded.address() + at));
    worker.with_scratch(|| {
        // SAFETY: the blocks lie end to end in `stored`, and so does their room in `decoded`.
        let decoding = unsafe { pieces.upload(worker, stored, &decoded) }?;
        decoding.launch()?;
        decoding.bad_pieces()?.into_iter().for_each(|piece| addresses[places[piece].0] = None);
        Ok(())
    })
}

fn decode_others(
    worker: &Worker,
    blocks: &[&Block],
    stored: &DeviceColumn,
    addresses: &mut [Option<u64>],
) -> Result<()> {
    let expected = |block: &&Block| match block.packing {
        Packing::Other(format, bytes @ 1..) => (Some(format as u8), bytes),
        _ => (None, 0),
    };
    let (formats, sizes): (Vec<_>, Vec<_>) = blocks.iter().map(expected).unzip();
    let decoded = worker.allocate::<u8>(sizes.iter().sum::<usize>() + PADDING_BYTES)?;
    worker.with_scratch(|| {
        let limit = sizes.iter().max().map_or(0, |&bytes| bytes as u64);
        let mut elements = Elements::new(worker, stored, Choice::Each(&formats), limit)?;
        if elements
            .rows
            .iter()
            .zip(&sizes)
            .any(|(row, &bytes)| row.is_decoded() && row.bytes as usize != bytes)
        {
            // The CPU will say which has another size than its header.
            return Ok(());
        }
        let offsets = elements.offsets();
        elements.write_into(&decoded, &offsets)?;
        for ((address, row), offset) in addresses.iter_mut().zip(&elements.rows).zip(offsets) {
            *address = address.or(row.is_decoded().then_some(decoded.address() + offset));
        }
        Ok(())
    })
}
