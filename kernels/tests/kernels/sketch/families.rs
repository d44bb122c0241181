use bytefusion_kernels::sketch::bases;
use proptest::prelude::*;

use super::plain::{self, relatives, stored};
use super::{SMALL, one_patch};
use crate::columns::*;
use crate::executor;
use crate::reference::SketchParameters;

pub fn found_bases(sketches: &[Vec<u8>], limit: usize) -> Vec<Option<(usize, usize)>> {
    let found = bases(&mut executor(), &binary(sketches), limit).unwrap();
    found.into_iter().map(|base| base.map(|base| (base.row, base.changed))).collect()
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn bases_follow_the_three_steps(seed: u64, rows in 0..60usize, log2_buckets in 6..10u32, limit in 0..80usize) {
        let of = SketchParameters { buckets: 1 << log2_buckets, ..SMALL };
        let lists = relatives(&mut Random(seed), of, rows);
        let sketches: Vec<_> = lists.iter().map(|list| stored(2, of, list)).collect();
        assert_eq!(found_bases(&sketches, limit), plain::bases(&lists, limit));
    }
}

#[test]
fn too_few_buckets_are_refused() {
    let error = bases(&mut executor(), &binary([stored(2, SMALL, &[0; 4])]), 160).unwrap_err();
    assert_eq!(error.to_string(), "the sketches need at least 64 buckets, not 4");
}

#[test]
fn sixty_changes_take_under_three_hundred_bytes() {
    for buckets in [64, 2048, 65_536] {
        let sketch = |changes: usize| {
            let list: Vec<_> = (0..buckets).map(|bucket| 1 + i32::from(bucket < changes)).collect();
            stored(2, SketchParameters { buckets, ..SMALL }, &list)
        };
        assert!(one_patch(&sketch(0), &sketch(60)).len() < 300);
    }
}
