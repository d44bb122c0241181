//! Any two values, through every function that reads sketches.
#![no_main]

use std::sync::Arc;

use arrow_array::LargeBinaryArray;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use bytefusion_fuzz::{buckets, executor, first_row, one_row};
use bytefusion_kernels::search::{Criterion, Method, Metric, Search, Threads, Threshold, Want};
use bytefusion_kernels::sketch::{self, Measure, Sketches};

fn registers(sketch: &[u8]) -> Vec<i32> {
    sketch[16..].as_chunks().0.iter().map(|bytes| u16::from_le_bytes(*bytes).into()).collect()
}

/// Gives `bytes` the length that their header asks for.
fn fitted(mut bytes: Vec<u8>) -> Vec<u8> {
    if let Some(&bits @ ..=9) = bytes.get(7) {
        bytes.resize(16 + (2 << bits), 0);
    }
    bytes
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, rest @ ..] = input else { return };
    let (a, b) = rest.split_at(rest.len() / 2);
    let (mut a, mut b) = (a.to_vec(), b.to_vec());
    if choice & 4 != 0 {
        a.splice(..0, *b"BFS\x01");
    }
    if choice & 1 != 0 {
        b.splice(..b.len().min(16), a.iter().take(16).copied());
    }
    if choice & 2 != 0 {
        (a, b) = (fitted(a), fitted(b));
    }
    let (executor, rows) = (&mut executor(), [one_row(&a), one_row(&b)]);

    let listed = sketch::registers(executor, &rows[0]).ok();
    let listed = listed
        .map(|lists| lists.as_list::<i32>().value(0).as_primitive::<Int32Type>().values().to_vec());
    assert_eq!(listed, buckets(&a).map(|_| registers(&a)));
    let count = sketch::cardinality(executor, &rows[0]).ok();
    let is_a_count = count
        .map(|count| (0.0..f64::INFINITY).contains(&count.as_primitive::<Float64Type>().value(0)));
    assert_eq!(is_a_count, buckets(&a).map(|_| true));

    let go_together = buckets(&a).and(buckets(&b)).is_some() && a[..16] == b[..16];
    assert_eq!(sketch::compare(executor, &rows[0], &rows[1]).is_ok(), go_together);
    let (both, mut union) = (LargeBinaryArray::from_iter_values([&a, &b]), Sketches::default());
    union.grow(1);
    assert_eq!(union.merge(executor, &both, None).is_ok(), go_together);
    assert_eq!(sketch::bases(executor, &both, 160).is_ok(), go_together && buckets(&a) >= Some(64));
    let bound = f64::from(choice >> 3) / 31.0;
    let (metric, threshold) = (Metric::Sketch(Measure::Jaccard), Threshold::AtLeast(bound));
    let criterion = Criterion { metric, threshold, method: Method::Index(rest.len()) };
    let held =
        Search::new(criterion, &[&rows[1]], [(0, 0)].into_iter(), &(Arc::new(Threads(1)) as _));
    let joined =
        held.unwrap().find(executor, &rows[0], std::slice::from_mut(&mut (0..1)), Want::All);
    assert_eq!(joined.is_ok(), go_together);
    if let Ok(matches) = joined {
        let jaccard = sketch::similarity(executor, &rows[0], &rows[1], Measure::Jaccard).unwrap();
        assert_eq!(
            matches.count(),
            usize::from(jaccard.as_primitive::<Float64Type>().value(0) >= bound)
        );
        let highest = registers(&a).into_iter().zip(registers(&b)).map(|(a, b)| a.max(b));
        assert!(highest.eq(registers(&first_row(union.into_array().unwrap()).unwrap())));
    }
});
