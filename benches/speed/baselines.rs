//! What a careful engineer would write without bytefusion, as plain UDFs.

use std::io::Read;
use std::sync::{Arc, LazyLock};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, LargeBinaryArray, StringArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Signature, SimpleScalarUDF, Volatility};
use datafusion::prelude::SessionContext;

pub fn register(ctx: &SessionContext) {
    let add = |name, result, function: fn(&ArrayRef) -> ArrayRef| {
        let call = Arc::new(move |arguments: &[ColumnarValue]| {
            Ok(ColumnarValue::Array(function(&ColumnarValue::values_to_arrays(arguments)?[0])))
        });
        let signature = Signature::any(1, Volatility::Immutable);
        ctx.register_udf(ScalarUDF::from(SimpleScalarUDF::new_with_signature(
            name, signature, result, call,
        )));
    };
    add("four_table_entropy", DataType::Float64, |array| {
        Arc::new(match array.as_binary_view_opt() {
            Some(views) => Float64Array::from_iter_values(views.iter().flatten().map(entropy)),
            None => Float64Array::from_iter_values(
                array.as_binary::<i64>().iter().flatten().map(entropy),
            ),
        })
    });
    add("snap_decode", DataType::LargeBinary, snap_decode);
    add("snap_unframe", DataType::LargeBinary, snap_unframe);
    add("library_decompress", DataType::LargeBinary, library_decompress);
    add("chardetng", DataType::Utf8, |array| {
        Arc::new(StringArray::from_iter_values(
            array.as_binary::<i64>().iter().flatten().map(guess),
        ))
    });
}

/// Each library is told by a value's first bytes, and keeps its state from row to row if it can.
fn library_decompress(array: &ArrayRef) -> ArrayRef {
    let (mut data, mut lengths) = (Vec::new(), Vec::new());
    let mut zstd = zstd::zstd_safe::DCtx::create();
    let mut lz4 = lz4_flex::frame::FrameDecoder::new(&[][..]);
    let mut gzip = flate2::bufread::GzDecoder::new(&[][..]);
    for value in array.as_binary::<i64>().iter().flatten() {
        let start = data.len();
        match value {
            [0x28, 0xb5, ..] => {
                data.resize(
                    start
                        + zstd::zstd_safe::get_frame_content_size(value).unwrap().unwrap() as usize,
                    0,
                );
                zstd.decompress(&mut data[start..], value).unwrap();
            }
            [0x1f, 0x8b, ..] => {
                gzip.reset(value);
                gzip.read_to_end(&mut data).unwrap();
            }
            [0x04, 0x22, ..] => {
                *lz4.get_mut() = value;
                lz4.read_to_end(&mut data).unwrap();
            }
            _ => {
                data.resize(start + snap::raw::decompress_len(value).unwrap(), 0);
                snap::raw::Decoder::new().decompress(value, &mut data[start..]).unwrap();
            }
        }
        lengths.push(data.len() - start);
    }
    Arc::new(LargeBinaryArray::new(OffsetBuffer::from_lengths(lengths), data.into(), None))
}

fn guess(value: &[u8]) -> &'static str {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    detector.feed(value, true);
    detector.guess(None, Utf8Detection::Allow).name()
}

/// Four count tables and a table of logarithms.
fn entropy(value: &[u8]) -> f64 {
    static WEIGHTS: LazyLock<Vec<f64>> = LazyLock::new(|| (0..=4096).map(weight).collect());
    fn weight(count: u32) -> f64 {
        f64::from(count) * f64::from(count.max(1)).log2()
    }

    let mut tables = [[0u32; 256]; 4];
    let (quads, rest) = value.as_chunks::<4>();
    for quad in quads {
        for (table, &byte) in tables.iter_mut().zip(quad) {
            table[usize::from(byte)] += 1;
        }
    }
    rest.iter().for_each(|&byte| tables[0][usize::from(byte)] += 1);

    let weights = WEIGHTS.as_slice();
    let weigh = |count: u32| weights.get(count as usize).copied().unwrap_or_else(|| weight(count));
    let counts = (0..256).map(|bin| tables.iter().map(|table| table[bin]).sum());
    (weigh(value.len() as u32) - counts.map(weigh).sum::<f64>()) / value.len().max(1) as f64
}

/// The `snap` crate, straight into one buffer for the batch.
fn snap_decode(array: &ArrayRef) -> ArrayRef {
    let blocks = || array.as_binary::<i64>().iter().flatten();
    let offsets = OffsetBuffer::<i64>::from_lengths(
        blocks().map(|block| snap::raw::decompress_len(block).unwrap()),
    );
    let mut data = Vec::with_capacity(offsets[array.len()] as usize);
    let mut decoder = snap::raw::Decoder::new();
    for (block, &end) in blocks().zip(&offsets[1..]) {
        let start = data.len();
        data.resize(end as usize, 0);
        decoder.decompress(block, &mut data[start..]).unwrap();
    }
    Arc::new(LargeBinaryArray::new(offsets, data.into(), None))
}

/// `snap`'s stream reader, into one buffer that is large enough never to move.
fn snap_unframe(array: &ArrayRef) -> ArrayRef {
    let streams = array.as_binary::<i64>();
    let mut data = Vec::with_capacity(3 * streams.value_data().len());
    let read = |stream| snap::read::FrameDecoder::new(stream).read_to_end(&mut data).unwrap();
    let offsets = OffsetBuffer::from_lengths(streams.iter().flatten().map(read));
    Arc::new(LargeBinaryArray::new(offsets, data.into(), None))
}
