//! Any text as BBTools' sketches, FASTA and FASTQ. A file that reads also does with CRLF.
#![no_main]

#[allow(dead_code, reason = "shared with the readers")]
#[path = "../../src/readers/records/formats/mod.rs"]
mod formats;

use std::io::Cursor;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use formats::{READ_DDL, READ_FASTA, Records, Sink};

fn read(records: &Records, text: Vec<u8>) -> Option<Vec<Vec<ArrayRef>>> {
    let mut batches = Vec::new();
    let mut send = |columns: Vec<ArrayRef>| {
        for (column, (_, data_type)) in columns.iter().zip(records.fields) {
            column.to_data().validate_full().unwrap();
            assert_eq!((column.data_type(), column.len()), (data_type, columns[0].len()));
        }
        let mut sketches = columns[1].as_binary_view_opt().into_iter().flatten();
        assert!(sketches.all(|sketch| sketch.and_then(bytefusion_fuzz::buckets).is_some()));
        batches.push(columns);
        Ok(())
    };
    records.read(Box::new(Cursor::new(text)), &mut Sink { batch_rows: 3, send: &mut send }).ok()?;
    Some(batches)
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    for records in [&READ_DDL, &READ_FASTA] {
        let rows = read(records, text.to_vec());
        if !text.contains(&b'\r') {
            let lines: Vec<_> = text.split(|&byte| byte == b'\n').collect();
            assert_eq!(read(records, lines.join(&b"\r\n"[..])), rows);
        }
    }
});
