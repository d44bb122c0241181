use arrow_array::{Array, BinaryArray};
use arrow_schema::DataType;
use bytefusion_kernels::snappy::{Format, decode, try_decode};
use bytefusion_kernels::{Error, Executor};
use proptest::prelude::*;

use super::streams::{compress, doubtful_block, unusual_block};
use crate::columns::*;
use crate::{executor, options, reference};

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn decodes_what_snap_encodes(rows in rows()) {
        for array in layouts(&expected(&rows, compress)) {
            let decoded = decode(&mut executor(), &array, Format::Raw).unwrap();
            assert_eq!(byte_rows(&decoded), rows);
            let is_large = |array: &dyn Array| *array.data_type() == DataType::LargeBinary;
            assert_eq!(is_large(&decoded), is_large(&array));
        }
    }

    #[test]
    fn decodes_every_legal_form(blocks in rows_of(any::<u64>().prop_map(|seed| unusual_block(&mut Random(seed), 120)))) {
        let values = expected(&blocks, |block| reference::snappy_decode(block).unwrap());
        assert_eq!(byte_rows(&decode(&mut executor(), &layouts(&blocks)[0], Format::Raw).unwrap()), values);
    }

    #[test]
    fn a_bad_row_disturbs_no_other(blocks in rows_of(any::<u64>().prop_map(|seed| doubtful_block(&mut Random(seed))))) {
        let values: Rows = expected(&blocks, reference::snappy_decode).into_iter().map(Option::flatten).collect();
        let first_bad = blocks.iter().zip(&values).find_map(|(block, value)| block.as_ref().filter(|_| value.is_none()));
        for array in layouts(&blocks) {
            assert_eq!(byte_rows(&try_decode(&mut executor(), &array, Format::Raw).unwrap()), values);
            match (decode(&mut executor(), &array, Format::Raw), first_bad) {
                (Ok(decoded), None) => assert_eq!(byte_rows(&decoded), values),
                (Err(Error::Data { length, head, .. }), Some(block)) => {
                    assert!(length == block.len() && block.starts_with(&head));
                }
                (outcome, _) => panic!("{outcome:?} where the first bad block is {first_bad:?}"),
            }
        }
    }
}

#[test]
fn twenty_thousand_mutated_blocks_match_the_reference() {
    let mut random = Random(3);
    let blocks: Vec<_> = (0..20_000).map(|_| doubtful_block(&mut random)).collect();
    let found = byte_rows(&try_decode(&mut executor(), &binary(&blocks), Format::Raw).unwrap());
    assert!((5000..15_000).contains(&found.iter().flatten().count()));
    for (block, found) in blocks.iter().zip(found) {
        assert_eq!(found, reference::snappy_decode(block), "{block:02x?}");
    }
}

#[test]
fn each_kind_of_damage_is_named_with_its_offset() {
    let cases: [(&[u8], &str, usize); 12] = [
        (b"", "truncated", 0),
        (b"\x80", "truncated", 1),
        (b"\x04\x0cabc", "truncated", 1),
        (b"\x08\x0cabcd\x0e\x01", "truncated", 6),
        (b"\x01\xfc\xff\xff\xff\xff\x00a", "truncated", 1),
        (b"\x81\x80\x80\x80\x80\x00\x00a", "bad_varint", 4),
        (b"\xff\xff\xff\xff\x10\x00a", "bad_varint", 4),
        (b"\x08\x0cabcd\x01\x00", "bad_offset", 6),
        (b"\x08\x0cabcd\x0e\x05\x00", "bad_offset", 6),
        (b"\x05\x0cabcd", "length_mismatch", 6),
        (b"\xff\xff\xff\xff\x0f\x00a", "length_mismatch", 0),
        (b"\x01\x00a\x00b", "trailing_bytes", 3),
    ];
    for (block, kind, at) in cases {
        let error =
            decode(&mut executor(), &binary([b"\x01\x00x", block]), Format::Raw).unwrap_err();
        let Error::Data { cause, offset, .. } = &error else { panic!("{error}") };
        assert!(cause.starts_with(kind) && *offset == at, "{block:02x?}: {error}");
    }
}

#[test]
fn the_output_limit_is_an_error_even_when_trying() {
    let mut options = options();
    options.max_output_bytes = 10_000;
    let block = compress(&[0; 6000]);
    for array in layouts(&[Some(block.clone()), Some(block)]) {
        let outcome = try_decode(&mut Executor::new(options), &array, Format::Raw);
        assert!(matches!(outcome, Err(Error::OutputLimit { needed: 12_000, .. })));
    }
    let huge_claim = BinaryArray::from_iter_values([b"\xff\xff\xff\xff\x0f\x00a"]);
    assert!(try_decode(&mut Executor::new(options), &huge_claim, Format::Raw).unwrap().is_null(0));
}
