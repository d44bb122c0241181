//! Runs a program on one morsel, and makes batches of its results.

use std::ops::Range;
use std::sync::Arc;

use bytefusion_kernels::pages::Pages;
use bytefusion_kernels::pipeline::{
    self as kernels, Cached, Column, Outcome, Piece, SizeEstimate, Source,
};
use bytefusion_kernels::{Device, Error, Usage};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, GenericByteViewArray,
    RecordBatch, RecordBatchOptions,
};
use datafusion::arrow::compute::{FilterBuilder, concat};
use datafusion::arrow::datatypes::{ByteViewType, DataType, SchemaRef};
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::metrics::{BaselineMetrics, Count, RecordOutput};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tokio::runtime::Handle;

use super::evaluation::{Evaluation, Failure, Prepared};
use super::program::{Id, Program, Step};
use super::selection::Selection;
use crate::cache::Origin;
use crate::session::{SessionOptions, execution_error};

/// Some rows of a pipeline's input.
pub(crate) struct Morsel {
    pub batches: Vec<RecordBatch>,
    /// The values of the columns that are read from pages, for which the batches have only addresses.
    pub paged: Vec<Paged>,
    /// Those of the first sources, if the session has a cache.
    pub origins: Vec<Origin>,
}

impl Morsel {
    /// What each batch has of these rows, if any.
    fn slices(&self, rows: Range<usize>) -> impl Iterator<Item = (&RecordBatch, Range<usize>)> {
        kernels::overlaps(&self.batches, RecordBatch::num_rows, rows)
    }

    /// These rows of an input. They are copied if they are in several batches.
    pub(super) fn column(&self, id: Id, rows: Range<usize>) -> Result<ArrayRef> {
        let slices: Vec<_> = self
            .slices(rows)
            .map(|(batch, rows)| batch.column(id).slice(rows.start, rows.len()))
            .collect();
        Ok(concat(&slices.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }
}

#[cfg_attr(not(feature = "parquet"), expect(dead_code))]
pub(crate) enum Paged {
    Pages(Pages),
    /// From a chunk that only the ordinary scan can read.
    Decoded(ArrayRef),
    /// Its origin has a hit for each row.
    Cached(DataType),
}

/// A program as all partitions run it.
#[derive(Debug)]
pub(super) struct Pipeline {
    pub prepared: Prepared,
    /// The inputs that the kernels read, the paged ones first.
    pub sources: Vec<Id>,
    /// The outputs that pieces compute. The others are columns of the batch, and are only filtered.
    computed: Vec<Id>,
    /// Whether the calls gain from getting the same pieces on the same device.
    runs_in_pieces: bool,
    pub gains_from_large_morsels: bool,
    name: String,
    estimate: SizeEstimate,
    pub schema: SchemaRef,
    pub session: SessionOptions,
}

impl Pipeline {
    pub fn new(
        program: Program,
        paged: &[Id],
        is_cached: bool,
        schema: SchemaRef,
        session: SessionOptions,
    ) -> Self {
        let others = program.sources().into_iter().filter(|source| !paged.contains(source));
        let sources: Vec<_> = paged.iter().copied().chain(others).collect();
        let is_computed = |id: &Id| program.nodes[*id].step != Step::Input || paged.contains(id);
        let calls = program.calls();
        let has_kernel = calls.iter().any(|(_, function)| function.has_unary_kernel());
        let gains = is_cached
            || program.shares_bytes()
            || calls.iter().any(|(_, function)| function.properties().needs_pipeline);
        let runs_in_pieces = !paged.is_empty() || (!sources.is_empty() && has_kernel && gains);
        Self {
            computed: program.outputs.iter().copied().filter(is_computed).collect(),
            runs_in_pieces,
            gains_from_large_morsels: runs_in_pieces && !program.has_large_results(),
            name: calls.iter().map(|(_, function)| function.name()).collect::<Vec<_>>().join(" "),
            estimate: SizeEstimate::new(program.copies()),
            prepared: Prepared::new(program),
            sources,
            schema,
            session,
        }
    }

    /// The function that work outside any call is counted for.
    pub fn first_name(&self) -> &'static str {
        self.prepared.calls[0].1.name()
    }

    fn record(&self, usages: &[[Usage; 2]]) {
        for ((_, function), usages) in self.prepared.calls.iter().zip(usages) {
            self.session.stats.record(function.name(), *usages);
        }
    }

    fn error(&self, failure: Failure) -> DataFusionError {
        match failure {
            Failure::Host(error) => error,
            Failure::Kernels(_, Error::Page(cause)) => DataFusionError::Execution(cause),
            Failure::Kernels(name, error) => {
                execution_error(name.unwrap_or(self.first_name()), error)
            }
        }
    }
}

/// What one partition does with each morsel.
pub(super) struct Runner {
    pub pipeline: Arc<Pipeline>,
    pub batch_rows: usize,
    pub baseline: BaselineMetrics,
    pub pages: Count,
    pub redone: Count,
    pub cached_rows: Count,
    pub reread: Option<Reread>,
}

/// Gives morsels with the pages for a batch of addresses, whatever the cache has.
pub(super) type Reread =
    Box<dyn Fn(RecordBatch) -> BoxStream<'static, Result<Morsel>> + Send + Sync>;

type PieceResult = (Selection, Vec<ArrayRef>);

impl Runner {
    /// The morsel's rows as far as they are computed before any error, since a limit may need no more.
    pub fn run(&self, morsel: &Morsel) -> Vec<Result<RecordBatch>> {
        let (_timer, mut batches) = (self.baseline.elapsed_compute().timer(), Vec::new());
        let failure =
            self.compute(morsel, &mut batches).err().map(|failure| self.pipeline.error(failure));
        batches.into_iter().map(Ok).chain(failure.map(Err)).collect()
    }

    fn compute(&self, input: &Morsel, out: &mut Vec<RecordBatch>) -> Result<(), Failure> {
        let (pipeline, Morsel { batches, paged, origins }) = (&*self.pipeline, input);
        let arrays = |&id: &Id| batches.iter().map(|batch| Arc::clone(batch.column(id))).collect();
        let arrays: Vec<Vec<_>> = pipeline.sources.iter().map(arrays).collect();
        let source = |place: usize| match paged.get(place) {
            Some(Paged::Pages(pages)) => Source::Pages(pages),
            Some(Paged::Decoded(array)) => Source::Arrays(std::slice::from_ref(array)),
            Some(Paged::Cached(data_type)) => Source::Cached(data_type),
            None => Source::Arrays(&arrays[place]),
        };
        let sources: Vec<_> = (0..arrays.len()).map(source).collect();
        for source in &sources {
            if let Source::Pages(pages) = source {
                self.pages.add(pages.count());
            }
        }
        let (options, calls) = (pipeline.session.settings.kernels, pipeline.prepared.calls.len());
        let (name, estimate) = (&pipeline.name, &pipeline.estimate);
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let morsel = kernels::Morsel { options, name, calls, estimate, sources: &sources, rows };
        let evaluate = |piece: &mut Piece, columns: &[Column]| {
            let sources = pipeline.sources.iter().copied().zip(columns.iter().cloned());
            Evaluation::new(&pipeline.prepared, piece, input, sources).run(&pipeline.computed)
        };

        let steps = |piece: &mut Piece, columns: &[Column]| match evaluate(piece, columns) {
            Ok(result) => Ok(compacted(result)),
            Err(Failure::Kernels(_, error)) => Err(error),
            Err(Failure::Host(error)) => Err(Error::Argument(error.to_string())),
        };
        let finished = |outcome: Outcome<PieceResult>| {
            let result = joined(&outcome.results)?;
            pipeline.record(&outcome.usages);
            outcome
                .segments
                .into_iter()
                .for_each(|(source, rows, segment)| origins[source].keep(rows, &segment));
            Ok(result)
        };

        let run_cached = |cached: &[Cached]| morsel.run_cached(cached, steps).and_then(finished);
        if let Some(result) = self.with_cache(origins, run_cached)? {
            return Ok(self.emit(input, 0..rows, result, out)?);
        }
        if let Some(reread) =
            self.reread.as_ref().filter(|_| paged.iter().any(|one| matches!(one, Paged::Cached(_))))
        {
            // A morsel of a paged scan has a thread of its own, and one batch.
            let mut morsels = reread(batches[0].clone());
            while let Some(morsel) = Handle::current().block_on(morsels.try_next())? {
                self.compute(&morsel, out)?;
            }
            return Ok(());
        }
        if pipeline.runs_in_pieces {
            match morsel.run(steps).and_then(finished) {
                Ok(result) => return Ok(self.emit(input, 0..rows, result, out)?),
                // It only comes this far if the session insists on the GPU.
                Err(fault @ Error::GpuFault(_)) => return Err(fault.into()),
                Err(error) => log::debug!("{name}: {error}; each call runs alone"),
            }
            self.redone.add(1);
        }
        // The limits of a call are for a batch.
        morsel.for_each_part(0..rows, |part, arrays| {
            part.clone().step_by(self.batch_rows).try_for_each(|start| {
                let rows = start..part.end.min(start + self.batch_rows);
                let column = |array: &ArrayRef| array.slice(start - part.start, rows.len()).into();
                let mut piece = Piece::alone(rows.clone(), options, calls);
                let result = evaluate(&mut piece, &arrays.iter().map(column).collect::<Vec<_>>());
                pipeline.record(piece.usages());
                Ok(self.emit(input, rows, compacted(result?), out)?)
            })
        })
    }

    /// Runs a morsel that has hits or should fill the cache. `None` leaves it to run without.
    fn with_cache(
        &self,
        origins: &[Origin],
        run: impl FnOnce(&[Cached]) -> Result<PieceResult, Error>,
    ) -> Result<Option<PieceResult>, Error> {
        let (Pipeline { name, session, .. }, mut usages) = (&*self.pipeline, [Usage::default(); 2]);
        let options = session.settings.kernels;
        if !options.uses_gpu() {
            // If there are hits, their GPU has been lost.
            origins.iter().filter(|origin| !origin.hits.is_empty()).for_each(Origin::forget);
            return Ok(None);
        }
        if !origins.iter().any(Origin::wants_gpu) {
            return Ok(None);
        }
        let cached: Vec<_> = origins.iter().map(Origin::for_kernels).collect();
        match run(&cached) {
            Ok(result) => {
                let hits = cached.iter().flat_map(|one| one.hits);
                self.cached_rows.add(hits.map(|hit| hit.rows.len()).sum());
                return Ok(Some(result));
            }
            Err(fault @ Error::GpuFault(_)) => {
                origins.iter().for_each(Origin::forget);
                if options.device == Device::Gpu {
                    return Err(fault);
                }
                usages[0].fallbacks = 1;
                self.pipeline.record(&[usages]);
            }
            Err(error) => log::debug!("{name}: {error}; the morsel runs without the cache"),
        }
        Ok(None)
    }

    /// The result for these rows, cut where the morsel's batches end.
    fn emit(
        &self,
        input: &Morsel,
        rows: Range<usize>,
        (kept, computed): PieceResult,
        out: &mut Vec<RecordBatch>,
    ) -> Result<()> {
        let (mut seen, mut passed) = (0, 0);
        input.slices(rows).try_for_each(|(batch, rows)| {
            let own = Selection::from(kept.mask().slice(seen, rows.len()));
            let arrays = computed.iter().map(|array| array.slice(passed, own.count())).collect();
            (seen, passed) = (seen + rows.len(), passed + own.count());
            self.emit_batch(batch, rows, (own, arrays), out)
        })
    }

    fn emit_batch(
        &self,
        input: &RecordBatch,
        rows: Range<usize>,
        (kept, computed): PieceResult,
        out: &mut Vec<RecordBatch>,
    ) -> Result<()> {
        let Pipeline { prepared, schema, .. } = &*self.pipeline;
        let filter = FilterBuilder::new(&BooleanArray::from(kept.mask().clone())).build();
        let column =
            |id: &Id| match self.pipeline.computed.iter().position(|computed| computed == id) {
                Some(place) => Ok(Arc::clone(&computed[place])),
                None if kept.count() == rows.len() => {
                    Ok(input.column(*id).slice(rows.start, rows.len()))
                }
                None => filter
                    .filter(&input.column(*id).slice(rows.start, rows.len()))
                    .map(without_dropped_rows),
            };
        let columns = prepared.program.outputs.iter().map(column).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(kept.count()));
        let all = RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?;
        for first in (0..all.num_rows()).step_by(self.batch_rows) {
            let rows = self.batch_rows.min(all.num_rows() - first);
            out.push(all.slice(first, rows).record_output(&self.baseline));
        }
        Ok(())
    }
}

fn compacted((kept, arrays): PieceResult) -> PieceResult {
    match kept.count() < kept.mask().len() {
        true => (kept, arrays.into_iter().map(without_dropped_rows).collect()),
        false => (kept, arrays),
    }
}

/// A view keeps a whole buffer alive.
fn without_dropped_rows(array: ArrayRef) -> ArrayRef {
    fn copied<T: ByteViewType>(views: &GenericByteViewArray<T>) -> Option<ArrayRef> {
        let held: usize = views.data_buffers().iter().map(|buffer| buffer.capacity()).sum();
        (held > 2 * views.total_buffer_bytes_used()).then(|| Arc::new(views.gc()) as _)
    }

    let copy = match array.data_type() {
        DataType::BinaryView => copied(array.as_binary_view()),
        DataType::Utf8View => copied(array.as_string_view()),
        _ => None,
    };
    copy.unwrap_or(array)
}

fn joined(pieces: &[PieceResult]) -> bytefusion_kernels::Result<PieceResult> {
    let mut mask = BooleanBufferBuilder::new(0);
    pieces.iter().for_each(|(kept, _)| mask.append_buffer(kept.mask()));
    let column = |place: usize| {
        let parts: Vec<&dyn Array> =
            pieces.iter().map(|(_, arrays)| arrays[place].as_ref()).collect();
        let lists = parts.iter().filter_map(|part| part.as_list_opt::<i32>());
        if lists.map(|lists| lists.values().len()).sum::<usize>() > i32::MAX as usize {
            return Err(Error::TooLarge("the lists do not fit one array".into()));
        }
        Ok(concat(&parts)?)
    };
    let columns = (0..pieces[0].1.len()).map(column).collect::<bytefusion_kernels::Result<_>>()?;
    Ok((mask.finish().into(), columns))
}
