//! Writes `sql/unknown/`: files whose names say nothing, some with others inside them.

use std::io::{Result, Write};

use flate2::write::{GzEncoder, ZlibEncoder};
use flate2::{Compression, Crc};

#[allow(dead_code, reason = "only its random data is used")]
#[path = "make_sample.rs"]
pub(crate) mod make_sample;

use make_sample::Random;

const SECRET: &[u8] = b"Meet at the old harbour at nine, and bring the second key.      ";

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}

/// A grey picture that is 32 pixels wide.
fn png(pixels: &[u8]) -> Result<Vec<u8>> {
    let mut lines = ZlibEncoder::new(Vec::new(), Compression::default());
    pixels.chunks(32).try_for_each(|line| lines.write_all(&[&[0], line].concat()))?;
    let header = [32u32.to_be_bytes(), (pixels.len() as u32 / 32).to_be_bytes()];
    let header = [header.as_flattened(), &[8, 0, 0, 0, 0]].concat();
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    for (kind, body) in [(b"IHDR", header), (b"IDAT", lines.finish()?), (b"IEND", Vec::new())] {
        let (chunk, mut crc) = ([&kind[..], &body].concat(), Crc::new());
        crc.update(&chunk);
        file.extend(
            [&(body.len() as u32).to_be_bytes()[..], &chunk, &crc.sum().to_be_bytes()].concat(),
        );
    }
    Ok(file)
}

/// Each file's path and bytes.
pub fn files() -> Result<Vec<(String, Vec<u8>)>> {
    let mut random = Random(2);
    let pixels: Vec<_> =
        (0..8 * SECRET.len()).map(|at| (at / 4 + random.below(64)) as u8).collect();
    let secret_bit = |at: usize| SECRET[at / 8] >> (7 - at % 8) & 1;
    let marked = pixels.iter().enumerate().map(|(at, pixel)| pixel & !1 | secret_bit(at)).collect();
    let firmware =
        [random.log(100), vec![0; 3000], png(&pixels)?, vec![0xff; 2000], gzip(&random.log(600))?];
    let files =
        [random.log(250), random.bytes(8000), gzip(&random.log(1200))?, firmware.concat(), marked];
    Ok((1..)
        .zip(files)
        .map(|(number, bytes)| (format!("sql/unknown/{number}.bin"), bytes))
        .collect())
}

fn main() -> Result<()> {
    std::fs::create_dir_all("sql/unknown")?;
    files()?.into_iter().try_for_each(|(path, bytes)| std::fs::write(path, bytes))
}
