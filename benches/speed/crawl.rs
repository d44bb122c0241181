//! Near duplicates among made-up web pages.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, LargeBinaryArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::error::Result;

use crate::cores;
use crate::measure::Session;
use crate::tables::{Corpus, numbered, random};

/// Ten million on 16 cores.
const PAGES_PER_CORE: usize = 625_000;

/// A page is made of phrases, cut from real text at random places.
const PHRASE_BYTES: usize = 24;
const PHRASES: Range<usize> = 96..160;

/// Each site starts its pages with the same third.
const BOILERPLATE_PHRASES: usize = 40;
const PAGES_PER_SITE: usize = 1000;

const SKETCHES: &str = "SELECT g, byte_length(b) AS size, sketch_text(b) AS s FROM t";

fn draws(seed: usize) -> impl FnMut(usize) -> usize {
    random((seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(31))
}

/// Of a hundred pages one is a copy of page 0, one a near copy of page 1, and thirty are near copies
/// of any page. Those have up to five phrases changed.
fn write_page(text: &[u8], row: usize, rows: usize, out: &mut Vec<u8>) {
    let mut own = draws(3 * row);
    let (original, edits) = match own(100) {
        0 => (0, 0),
        1 => (1, 1),
        2..32 => (own(rows), own(6)),
        _ => (row, 0),
    };
    let (mut page, start) = (draws(3 * original + 1), out.len());
    let mut site = draws(3 * page(rows.div_ceil(PAGES_PER_SITE)) + 2);
    let phrase = |draw: &mut dyn FnMut(usize) -> usize| {
        &text[draw(text.len() - PHRASE_BYTES)..][..PHRASE_BYTES]
    };
    let phrases = PHRASES.start + page(PHRASES.len());
    (0..BOILERPLATE_PHRASES).for_each(|_| out.extend_from_slice(phrase(&mut site)));
    (BOILERPLATE_PHRASES..phrases).for_each(|_| out.extend_from_slice(phrase(&mut page)));
    for _ in 0..edits {
        let at = start + own(phrases) * PHRASE_BYTES;
        out[at..at + PHRASE_BYTES].copy_from_slice(phrase(&mut own));
    }
}

fn session(text: &[u8], rows: usize) -> Result<Session> {
    let pages = |own: Range<usize>| -> ArrayRef {
        let (mut bytes, mut ends) = (
            Vec::with_capacity(own.len() * (PHRASES.start + PHRASES.end + 2) / 2 * PHRASE_BYTES),
            vec![0],
        );
        for row in own {
            write_page(text, row, rows, &mut bytes);
            ends.push(bytes.len() as i64);
        }
        Arc::new(LargeBinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None))
    };
    Session::new(numbered(rows, pages))
}

pub async fn report(wanted: impl Fn(&str) -> bool, has_gpu: bool) -> Result<()> {
    let cluster = |linkage| {
        let over = "OVER (ORDER BY size DESC, g)";
        format!(
            "SELECT g FROM ({SKETCHES}) QUALIFY cluster_jaccard(s, 0.8, '{linkage}') {over} = row_number() {over}"
        )
    };
    let anti_join = |rest| {
        format!(
            "WITH p AS ({SKETCHES}) SELECT g FROM p WHERE NOT EXISTS (SELECT 1 FROM p better
             WHERE sketch_jaccard(p.s, better.s) >= 0.8 {rest}
               AND (better.size > p.size OR better.size = p.size AND better.g < p.g))"
        )
    };
    let queries = [
        ("`cluster_jaccard`", cluster("single")),
        ("`cluster_jaccard`, greedy", cluster("greedy")),
        ("`NOT EXISTS`", anti_join("")),
        ("`NOT EXISTS`, within 8 languages", anti_join("AND p.g % 8 = better.g % 8")),
    ];
    let sizes =
        [("crawl/small", 100, 1), ("crawl/medium", 10, queries.len()), ("crawl/large", 1, 1)];
    let sizes: Vec<_> = sizes.into_iter().filter(|(name, ..)| wanted(name)).collect();
    if !sizes.is_empty() {
        println!(
            "\nSeconds to sketch pages of 3 KiB, and keep the longest of those alike at Jaccard 0.8.\n"
        );
        println!("| Pages | With | GPU | auto | CPU |\n|--:|---|--:|--:|--:|");
    }
    for (_, share, count) in sizes {
        let rows = PAGES_PER_CORE * cores() / share;
        let session = session(&Corpus::text()?.bytes, rows)?;
        for (name, sql) in &queries[..count] {
            print!("| {rows} | {name} |");
            session.print_each_device(sql, has_gpu).await?;
        }
    }
    Ok(())
}
