use std::ops::Range;

use crate::Result;
use crate::column::Values;
use crate::device::{DeviceColumn, Module, Worker};

/// A computation over `N` columns of equal length that gathers its own result.
///
/// It is handed consecutive ranges of rows, each on either device, and must give the same result
/// however they are cut. After `on_gpu` fails, `on_cpu` may get the same rows, and has to replace
/// whatever the failed attempt left.
pub(crate) trait Job<const N: usize> {
    /// The first that it needs. `auto` starts any other when a launch asks for it.
    const MODULE: &'static Module;

    /// Tells this job's timings from those of others.
    fn name(&self) -> &str;

    /// The most device memory that a piece of several rows takes. More gains no speed.
    fn piece_bytes(&self) -> usize {
        64 << 20
    }

    fn on_cpu(&mut self, input: [&Values; N], rows: Range<usize>) -> Result<()>;

    /// An upper bound of what `on_gpu` allocates, given the first column's bytes in `rows`. It
    /// takes constant time and never shrinks as the range grows.
    fn device_bytes(&self, rows: Range<usize>, bytes: usize) -> usize;

    /// `input` holds just `rows`.
    fn on_gpu(
        &mut self,
        worker: &Worker,
        input: [&DeviceColumn; N],
        rows: Range<usize>,
    ) -> Result<()>;

    /// The size of any input that is in no column, and that the job reads by itself.
    fn own_input_bytes(&self, _rows: Range<usize>) -> usize {
        0
    }

    /// False for rows on which `auto` should not even time the GPU.
    fn gpu_can_win(&self, _rows: Range<usize>) -> bool {
        true
    }

    /// How many times the work of a pass over its input this job is.
    fn weight(&self) -> usize {
        1
    }
}

/// A job with its input.
pub(super) struct Work<'a, J, const N: usize> {
    pub job: &'a mut J,
    pub input: [&'a Values<'a>; N],
    pub is_uploaded: bool,
}

impl<J: Job<N>, const N: usize> Work<'_, J, N> {
    pub fn input_bytes(&self, rows: Range<usize>) -> usize {
        let columns = self.input.iter().map(|values| values.bytes(rows.clone()));
        columns.sum::<usize>() + self.job.own_input_bytes(rows)
    }

    /// The work in `rows`, in bytes of a single pass. A core takes about a nanosecond for each.
    pub fn load(&self, rows: Range<usize>) -> usize {
        self.input_bytes(rows) * self.job.weight()
    }

    /// All the device memory that `rows` need.
    pub fn footprint(&self, rows: Range<usize>) -> usize {
        let columns = (self.input.iter().filter(|_| !self.is_uploaded))
            .map(|values| DeviceColumn::footprint(rows.len(), values.bytes(rows.clone())));
        let bytes = self.input.first().map_or(0, |values| values.bytes(rows.clone()));
        let own = self.job.device_bytes(rows.clone(), bytes);
        columns.sum::<usize>() + own + Worker::OVERHEAD_BYTES
    }

    /// The first rows of `rest`: at least one, and otherwise no more than fit in `limit` bytes of
    /// device memory. Pieces come out about equal, so that the last is no sliver.
    pub fn cut(&self, rest: Range<usize>, limit: usize) -> Range<usize> {
        let whole = self.footprint(rest.clone());
        if whole <= limit {
            return rest;
        }
        // Each piece pays for what even no rows need, such as the other side of a join.
        let fixed = self.footprint(rest.start..rest.start);
        let (rest_bytes, room) = ((whole - fixed).max(1), limit.saturating_sub(fixed).max(1));
        let even = rest_bytes / rest_bytes.div_ceil(room);
        let limit = limit.min(fixed + even + even / 8);
        let (mut fits, mut too_far) = (rest.start + 1, rest.end);
        while fits + 1 < too_far {
            let middle = fits.midpoint(too_far);
            match self.footprint(rest.start..middle) <= limit {
                true => fits = middle,
                false => too_far = middle,
            }
        }
        rest.start..fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Needs 50 MB for any piece, and 1,000 bytes a row.
    struct WithOtherSide;

    impl Job<0> for WithOtherSide {
        const MODULE: &'static Module = &Module { name: "", ptx: "" };

        fn name(&self) -> &str {
            ""
        }

        fn on_cpu(&mut self, _: [&Values; 0], _: Range<usize>) -> Result<()> {
            unreachable!("it is only cut")
        }

        fn device_bytes(&self, rows: Range<usize>, _: usize) -> usize {
            50_000_000 + 1000 * rows.len()
        }

        fn on_gpu(&mut self, _: &Worker, _: [&DeviceColumn; 0], _: Range<usize>) -> Result<()> {
            unreachable!("it is only cut")
        }
    }

    #[test]
    fn a_fixed_cost_leaves_each_piece_its_room() {
        let work = Work { job: &mut WithOtherSide, input: [], is_uploaded: false };
        let fixed = work.footprint(0..0);
        assert_eq!(work.cut(0..16_000, fixed + 2_000_000), 0..2000);
        assert_eq!(work.cut(0..2100, fixed + 2_000_000), 0..1181);
        assert_eq!(work.cut(5..2100, fixed - 1), 5..6);
    }
}
