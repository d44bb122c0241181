use std::collections::HashMap;
use std::ops::Range;

use crate::{Error, Result};

/// Which of an aggregate's groups each row of a batch belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Grouping<'a> {
    /// `None` if all are in group 0.
    groups: Option<&'a [usize]>,
    count: usize,
}

impl<'a> Grouping<'a> {
    pub fn new(rows: usize, groups: Option<&'a [usize]>, count: usize) -> Result<Self> {
        let fits = match groups {
            Some(groups) => groups.len() == rows && groups.iter().all(|&group| group < count),
            None => count > 0,
        };
        match fits {
            true => Ok(Self { groups: groups.filter(|_| count > 1), count }),
            false => Err(Error::Argument("each row needs a group that exists".into())),
        }
    }

    pub fn is_single(&self) -> bool {
        self.groups.is_none()
    }

    #[inline]
    pub fn of(&self, row: usize) -> usize {
        self.groups.map_or(0, |groups| groups[row])
    }

    /// `rows` cut wherever the group changes.
    pub fn runs(self, mut rows: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        std::iter::from_fn(move || {
            let (start, group) = (rows.start, self.of(rows.clone().next()?));
            let same = |groups: &[usize]| {
                groups[rows.clone()].iter().take_while(|&&of| of == group).count()
            };
            rows.start += self.groups.map_or(rows.len(), same);
            Some((group, start..rows.start))
        })
    }

    /// The groups whose states have to travel, at most one for each row, and each row's place
    /// among them.
    pub fn present(&self, rows: Range<usize>) -> (Vec<usize>, Vec<u32>) {
        let Some(groups) = self.groups else { return (vec![0], vec![0; rows.len()]) };
        // So few groups cost less to fetch, present or not, than looking up each row does.
        if self.count * 64 <= rows.len() {
            let places = groups[rows].iter().map(|&group| group as u32);
            return ((0..self.count).collect(), places.collect());
        }
        let (mut present, mut places) = (Vec::new(), Vec::with_capacity(rows.len()));
        let mut known = HashMap::new();
        for (group, run) in self.runs(rows) {
            let place = *known.entry(group).or_insert_with(|| {
                present.push(group);
                present.len() as u32 - 1
            });
            places.resize(places.len() + run.len(), place);
        }
        (present, places)
    }
}
