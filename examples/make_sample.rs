//! Writes `sql/sample.parquet`: payloads of unknown kind, as they might come off a queue.

use std::error::Error;
use std::fs::File;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray};
use datafusion::parquet::arrow::ArrowWriter;

const MENU: &str = "Entrée : soupe à l’oignon. Plat : bœuf braisé, purée de céleri. \
    Dessert : crème brûlée. Le café est offert aux habitués.\n";
const NOTICE: &str = "Склад закрыт до понедельника. Заказы принимаются по почте.\n";
const GREETING: &str = "本日はご来店ありがとうございます。またのお越しをお待ちしております。\n";

/// A linear congruential generator, so that the sample is the same on every run.
pub(crate) struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        (0..length).map(|_| self.below(256) as u8).collect()
    }

    pub fn log(&mut self, lines: usize) -> Vec<u8> {
        let line = |second| {
            let path = ["cart", "search", "login", "item", "checkout"][self.below(5)];
            let (id, status) = (self.below(100_000), [200, 200, 200, 404, 500][self.below(5)]);
            format!("12:{:02}:{:02} GET /{path}/{id} {status}\n", second / 60, second % 60)
        };
        (0..lines).map(line).collect::<String>().into_bytes()
    }
}

/// The sample's rows.
pub fn sample() -> Result<RecordBatch, Box<dyn Error>> {
    let snappy = |value: &[u8]| snap::raw::Encoder::new().compress_vec(value);
    let mut random = Random(1);

    let log = random.log(200);
    let appended = [log.clone(), random.log(12)].concat();
    let firmware = random.bytes(4096);
    let mut patched = firmware.clone();
    patched[1000..1064].copy_from_slice(&random.bytes(64));
    let mut cut = snappy(&random.log(40))?;
    cut.truncate(200);

    let rows = [
        ("access.log", snappy(&log)?),
        ("access.log.1", snappy(&appended)?),
        ("cut-off.log", cut),
        ("firmware-a.bin", firmware),
        ("firmware-b.bin", patched),
        ("greeting.eml", encoding_rs::ISO_2022_JP.encode(GREETING).0.into()),
        ("key.bin", random.bytes(512)),
        ("menu.txt", snappy(MENU.repeat(4).as_bytes())?),
        ("menu-legacy.txt", encoding_rs::WINDOWS_1252.encode(MENU).0.into()),
        ("notice.txt", NOTICE.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("padding.bin", snappy(&[0; 8192])?),
    ];
    let names = StringArray::from_iter_values(rows.iter().map(|(name, _)| name));
    let payloads = BinaryArray::from_iter_values(rows.iter().map(|(_, payload)| payload));
    Ok(RecordBatch::try_from_iter([
        ("name", Arc::new(names) as ArrayRef),
        ("payload", Arc::new(payloads)),
    ])?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let batch = sample()?;
    let mut writer =
        ArrowWriter::try_new(File::create("sql/sample.parquet")?, batch.schema(), None)?;
    writer.write(&batch)?;
    writer.close()?;
    Ok(())
}
