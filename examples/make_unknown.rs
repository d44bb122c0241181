//! Writes `sql/unknown/`: files whose names say nothing, some with others inside them. Also
//! writes `sql/legacy/`: one table as three programs would have saved it.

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

fn archive(members: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        builder.append_data(&mut header, name, *content)?;
    }
    gzip(&builder.into_inner()?)
}

fn tables() -> [(String, Vec<u8>); 3] {
    let table = |rows: &str| format!("id,note\r\n{}\r\n", rows.replace('\n', "\r\n"));
    let french = table("1,Livraison prévue à la fin de l'été\n2,Le reçu a été envoyé à l'hôtel");
    let japanese = table("3,ご注文ありがとうございます\n4,商品は明日発送の予定です");
    let marked = format!("\u{feff}{}", table("5,Спасибо за заказ"));
    [
        ("paris", encoding_rs::WINDOWS_1252.encode(&french).0.into_owned()),
        ("osaka", encoding_rs::SHIFT_JIS.encode(&japanese).0.into_owned()),
        ("kazan", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ]
    .map(|(name, bytes)| (format!("sql/legacy/{name}.csv"), bytes))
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
    let settings = br#"{"update": {"from": "https://example.com/latest", "every": "6h"}}"#;
    let table = [&[0x99, 7, 0xfe, 0][..], b"GET http://example.org/report", &[0; 20]].concat();
    let members =
        [("etc/settings.json", &settings[..]), ("lib/table", &table), ("logo", &png(&pixels)?)];
    let files = [
        random.log(250),
        random.bytes(8000),
        gzip(&random.log(1200))?,
        firmware.concat(),
        marked,
        archive(&members)?,
    ];
    Ok((1..)
        .zip(files)
        .map(|(number, bytes)| (format!("sql/unknown/{number}.bin"), bytes))
        .chain(tables())
        .collect())
}

fn main() -> Result<()> {
    ["sql/unknown", "sql/legacy"].into_iter().try_for_each(std::fs::create_dir_all)?;
    files()?.into_iter().try_for_each(|(path, bytes)| std::fs::write(path, bytes))
}
