use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use bytefusion_kernels::files::{Characters, find_strings};
use bytefusion_kernels::{Error, Executor};
use proptest::prelude::*;

use crate::columns::*;
use crate::{executor, options};

fn found(
    array: &dyn Array,
    least: usize,
    characters: Characters,
) -> Vec<Option<Vec<(usize, String)>>> {
    let lists = find_strings(&mut executor(), array.into(), least as i64, characters).unwrap();
    lists.to_data().validate_full().unwrap();
    let strings = |list: ArrayRef| {
        let (positions, texts) = (list.as_struct().column(0), list.as_struct().column(1));
        let positions =
            positions.as_primitive::<Int64Type>().values().iter().map(|&at| at as usize);
        positions.zip(texts.as_string_view().iter().flatten().map(String::from)).collect()
    };
    lists.as_list::<i32>().iter().map(|list| list.map(strings)).collect()
}

/// A character at a time.
fn plain(value: &[u8], least: usize, characters: Characters) -> Vec<(usize, String)> {
    let next = |rest: &[u8]| {
        let (character, width) = match (characters, rest) {
            (Characters::Ascii, &[byte @ ..128, ..]) => (byte.into(), 1),
            (Characters::Utf16Le, &[byte @ ..128, 0, ..]) => (byte.into(), 2),
            (Characters::Utf8, _) => {
                let character =
                    rest[..rest.len().min(4)].utf8_chunks().next()?.valid().chars().next()?;
                (character, character.len_utf8())
            }
            _ => return None,
        };
        (character == '\t' || !char::is_control(character)).then_some((character, width))
    };
    let (mut strings, mut at) = (Vec::new(), 0);
    while at < value.len() {
        let (start, mut text) = (at, String::new());
        while let Some((character, width)) = next(&value[at..]) {
            text.push(character);
            at += width;
        }
        at += usize::from(at == start);
        strings.extend((text.chars().count() >= least).then_some((start, text)));
    }
    strings
}

fn mixed(random: &mut Random) -> Vec<u8> {
    let pieces: [&[u8]; 12] = [
        b"a",
        b"~ ",
        b"\t",
        b"\n",
        b"\0",
        b"\x7f",
        b"w\0",
        "é".as_bytes(),
        "日😀".as_bytes(),
        b"\xc2\x85",
        b"\xe6\x97",
        b"\xff",
    ];
    let run = |random: &mut Random| {
        pieces[random.below(12)].repeat(1 + (random.below(80) >> random.below(7)))
    };
    let value: Vec<_> = (0..random.below(40)).flat_map(|_| run(random)).collect();
    value[..if random.below(3) == 0 { value.len() / 64 * 64 } else { value.len() }].to_vec()
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn strings_are_the_runs_of_printable_characters(rows in rows(), seed: u64, least in prop_oneof![1..10usize, 60..70usize]) {
        let mut random = Random(seed);
        let rows = [rows, (0..8).map(|_| Some(mixed(&mut random))).collect()].concat();
        for characters in [Characters::Ascii, Characters::Utf8, Characters::Utf16Le] {
            let wanted = expected(&rows, |row| plain(row, least, characters));
            for array in layouts(&rows).iter().rev().take(2) {
                assert!(found(array, least, characters) == wanted, "{characters:?}");
            }
        }
    }
}

#[test]
fn a_result_past_the_limit_is_refused() {
    let mut options = options();
    options.max_output_bytes = 10_000;
    let value = binary([b"a\0".repeat(1000)]);
    let outcome = find_strings(&mut Executor::new(options), (&value).into(), 1, Characters::Ascii);
    assert!(matches!(outcome, Err(Error::OutputLimit { .. })));
}
