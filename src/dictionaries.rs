//! Batches that are joined into one share a dictionary, whose keys may be too narrow for all entries.

use datafusion::arrow::array::{ArrayData, RecordBatch};
use datafusion::arrow::datatypes::DataType;

/// The dictionaries with narrow keys in some batches that are to be joined.
#[derive(Default)]
pub(crate) struct Dictionaries(Vec<Dictionary>);

struct Dictionary {
    /// The entries, while all batches have the very same.
    shared: Option<ArrayData>,
    entries: usize,
    most_entries: usize,
}

impl Dictionaries {
    /// Counts a batch in, unless it cannot be joined to those before it. The first always can.
    pub fn admit(&mut self, batch: &RecordBatch) -> bool {
        let mut all = Vec::new();
        batch.columns().iter().for_each(|column| find(&column.to_data(), &mut all));
        for (new, old) in all.iter_mut().zip(&self.0) {
            new.entries += old.entries;
            new.shared.take_if(|new| old.shared.as_ref().is_none_or(|old| !old.ptr_eq(new)));
        }
        let fits = all.iter().all(|one| one.shared.is_some() || one.entries <= one.most_entries);
        if fits {
            self.0 = all;
        }
        fits
    }
}

fn find(data: &ArrayData, found: &mut Vec<Dictionary>) {
    if let DataType::Dictionary(keys, _) = data.data_type()
        && let Some(bytes @ (1 | 2)) = keys.primitive_width()
    {
        let (entries, bits) = (&data.child_data()[0], 8 * bytes);
        let most_entries = (1 << (bits - usize::from(keys.is_signed_integer()))) - 1;
        found.push(Dictionary {
            shared: Some(entries.clone()),
            entries: entries.len(),
            most_entries,
        });
    }
    data.child_data().iter().for_each(|child| find(child, found));
}
