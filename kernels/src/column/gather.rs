//! Selecting, merging and slicing rows. For plain bytes these only say where the new rows lie, so no
//! value is copied or crosses the link.

use std::ops::Range;

use arrow_array::{Array, UInt32Array, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;

use super::places::Places;
use super::{Column, is_plain_bytes};
use crate::Result;

impl Column {
    /// These rows of it.
    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        let taken = match is_plain_bytes(self.data_type()) {
            true => {
                let pick = |place: usize| Some((0, rows[place] as usize));
                Self::gather(self.data_type(), &[self], rows.len(), pick, whole)?
            }
            false => {
                arrow_select::take::take(self.array()?, &UInt32Array::from(rows.to_vec()), None)?
                    .into()
            }
        };
        let findings = self.0.findings.borrow();
        taken
            .0
            .findings
            .borrow_mut()
            .extend(findings.iter().filter_map(|finding| finding.take(rows)));
        Ok(taken)
    }

    /// For each pick, that row of that part, or NULL. The parts have this type, or else they and it
    /// are plain bytes.
    pub fn merge(
        data_type: &DataType,
        parts: &[&Self],
        picks: &[Option<(u32, u32)>],
    ) -> Result<Self> {
        let pick = |place: usize| picks[place].map(|(part, row)| (part as usize, row as usize));
        if is_plain_bytes(data_type) {
            return Self::gather(data_type, parts, picks.len(), pick, whole);
        }
        let null = new_null_array(data_type, 1);
        let arrays = parts.iter().map(|part| part.array()).chain([Ok(&null)]);
        let arrays: Vec<&dyn Array> =
            arrays.map(|array| Ok(array?.as_ref())).collect::<Result<_>>()?;
        let picks: Vec<_> =
            (0..picks.len()).map(|place| pick(place).unwrap_or((parts.len(), 0))).collect();
        Ok(arrow_select::interleave::interleave(&arrays, &picks)?.into())
    }

    /// Plain bytes in another plain type. Only valid UTF-8 may become text.
    pub fn retyped(&self, data_type: &DataType) -> Result<Self> {
        let retyped = self.parts(data_type, |_| true, whole)?;
        self.0.packed.get().inspect(|&&packed| _ = retyped.0.packed.set(packed));
        retyped.0.findings.borrow_mut().clone_from(&self.0.findings.borrow());
        Ok(retyped)
    }

    /// For plain bytes, `part(row, its length)` of each row that `is_kept`, and NULL for the others.
    pub(crate) fn parts(
        &self,
        data_type: &DataType,
        is_kept: impl Fn(usize) -> bool,
        part: impl Fn(usize, u64) -> Range<u64>,
    ) -> Result<Self> {
        Self::gather(data_type, &[self], self.rows(), |row| is_kept(row).then_some((0, row)), part)
    }

    /// Rows that are on the GPU, with the same rows on the host, so that none is ever fetched.
    pub(crate) fn also_in(&self, on_host: &Self) -> Result<Self> {
        let places = on_host.places()?.with_addresses(None, self.0.places.as_ref());
        let both =
            Self::new(self.data_type().clone(), self.rows(), self.nulls().cloned(), Some(places));
        on_host.0.array.get().inspect(|&array| _ = both.0.array.set(array.clone()));
        self.0.packed.get().inspect(|&&packed| both.set_packed(packed));
        self.worker().inspect(|worker| both.attach(worker));
        Ok(both)
    }

    fn gather(
        data_type: &DataType,
        sources: &[&Self],
        rows: usize,
        pick: impl Fn(usize) -> Option<(usize, usize)>,
        part: impl Fn(usize, u64) -> Range<u64>,
    ) -> Result<Self> {
        let places: Vec<_> = sources.iter().map(|source| source.places()).collect::<Result<_>>()?;
        let has_value = |&(source, row): &(usize, usize)| {
            sources[source].nulls().is_none_or(|nulls| nulls.is_valid(row))
        };
        let valid =
            BooleanBuffer::collect_bool(rows, |place| pick(place).as_ref().is_some_and(has_value));
        let picks = (0..rows).map(|place| {
            let (source, row) = pick(place).filter(|_| valid.value(place))?;
            Some((source, row, part(place, places[source].length(row))))
        });
        let places = Places::gather(&places, picks);
        let gathered =
            Self::new(data_type.clone(), rows, Some(NullBuffer::new(valid)), Some(places));
        sources
            .iter()
            .filter_map(|source| source.worker())
            .for_each(|worker| gathered.attach(worker));
        Ok(gathered)
    }

    /// Every place that its rows have by now.
    fn places(&self) -> Result<Places> {
        let own = self.0.places.as_ref();
        let on_host = match (self.0.array.get(), own) {
            (None, Some(own)) => own.clone(),
            _ => Places::of(self.array()?)?,
        };
        Ok(on_host.with_addresses(self.0.packed.get(), own))
    }
}

fn whole(_: usize, length: u64) -> Range<u64> {
    0..length
}
