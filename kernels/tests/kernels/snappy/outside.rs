//! What other programs wrote.

use bytefusion_kernels::snappy::{self, Format, decode};
use sha2::{Digest, Sha256};

use super::reference::unwrap;
use super::texts;
use crate::columns::{binary, byte_rows, numbers};
use crate::executor;
use crate::outside::{json_lines, read, text, unhex};

#[test]
#[ignore = "needs outside data"]
fn every_case_gives_its_bytes_or_its_kind_of_error() {
    let cases = json_lines("snappy/cases.jsonl");
    assert!(cases.len() >= 48);
    for case in cases {
        let (id, value) = (&case["id"], binary([unhex(&case["hex"])]));
        let layout: Format = text(&case["container"]).parse().unwrap();
        let outcome = |format| decode(&mut executor(), &value, format).map(|rows| byte_rows(&rows));
        let others = case["also_valid_as"].as_array().cloned().unwrap_or_default();
        assert!(others.iter().all(|other| outcome(text(other).parse().unwrap()).is_ok()), "{id}");

        let formats = if layout == Format::Blocks || !others.is_empty() {
            &[layout][..]
        } else {
            &[layout, Format::Auto]
        };
        for &format in formats {
            match (outcome(format), case["error"].as_str()) {
                (Ok(decoded), None) => {
                    assert!(decoded == [Some(unhex(&case["expected_hex"]))], "{id}")
                }
                (Err(error), Some(kind)) => {
                    let is_named = error.to_string().starts_with(&format!("{kind}: "));
                    assert!(is_named || format == Format::Auto, "{id}: {error}");
                }
                (outcome, _) => panic!("{id} as {format}: {outcome:?}"),
            }
        }
    }
}

#[test]
#[ignore = "needs outside data"]
fn every_file_has_its_layout_length_and_hash() {
    let table = String::from_utf8(read("snappy/files.tsv")).unwrap();
    assert!(table.lines().count() > 20);
    for line in table.lines().skip(1) {
        let [file, name, length, hash] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let (bytes, layout) = (read(&format!("snappy/{file}")), name.parse().unwrap());
        let value = binary([&bytes]);
        let plain = unwrap(&bytes, layout).unwrap();
        let found: String =
            Sha256::digest(&plain).iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(found, hash, "{file}");

        let is_guessed = layout != Format::Blocks;
        let guess = texts(&snappy::format(&mut executor(), &value).unwrap());
        assert_eq!(guess[0].as_deref(), is_guessed.then_some(name), "{file}");
        for format in [layout].into_iter().chain(is_guessed.then_some(Format::Auto)) {
            let decoded = byte_rows(&decode(&mut executor(), &value, format).unwrap());
            assert!(decoded[0].as_ref() == Some(&plain), "{file}");
            let declared = snappy::decoded_length(&mut executor(), &value, format).unwrap();
            assert_eq!(numbers::<arrow_array::types::Int64Type>(&declared), [length.parse().ok()]);
        }
    }
}
