//! `read_archive(path)`: a row for each regular file in ZIP and tar archives.

use std::sync::{Arc, LazyLock};

use bytefusion_kernels::files::archive::{self, Content, Member, Stop};
use datafusion::arrow::array::{
    ArrayRef, Int64Array, LargeBinaryArray, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::datasource::physical_plan::FileOpener;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;

use super::listing::File;
use super::source::{Scan, before_and_after, matches};
use super::streaming::{self, Opener, Output, Streaming};
use super::{Reader, Request, Work};

const CONTENT: usize = 2;

/// A batch holds no more than this, unless it has one member.
const BATCH_BYTES: u64 = 16 << 20;

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![
        Field::new("filename", DataType::Utf8, false),
        Field::new("member", DataType::Utf8, false),
        Field::new("content", DataType::LargeBinary, false),
        Field::new("size", DataType::Int64, false),
        Field::new(
            "last_modified",
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            true,
        ),
    ]))
});

#[derive(Debug, Clone, Copy)]
pub(super) struct ReadArchive;

impl Reader for ReadArchive {
    fn name(&self) -> &'static str {
        "read_archive"
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&SCHEMA)
    }

    fn skippable(&self) -> Option<usize> {
        Some(CONTENT)
    }

    fn plan(&self, request: Request, files: Vec<File>) -> Result<Work> {
        streaming::plan(self, request, files)
    }

    fn opener(&self, scan: Scan) -> Arc<dyn FileOpener> {
        Arc::new(Opener { reader: *self, scan })
    }
}

impl Streaming for ReadArchive {
    fn read(&self, scan: &Scan, file: &File, output: &Output) -> Result<()> {
        let (on_headers, filter) = before_and_after(scan.filter.as_ref(), self.skippable());
        let scan = Scan { filter, ..scan.clone() };
        let mut rows =
            Rows { scan, on_headers, output, filename: &file.filename, batch: Batch::default() };
        let source = rows.scan.files.reader(&file.meta).map_err(Stop::from);
        match source.and_then(|source| {
            archive::read(source, &mut |member, content| rows.add(member, content))
        }) {
            Ok(()) | Err(Stop::Abandoned) => {}
            Err(cause) => streaming::give_up(self, &rows.scan, file, cause)?,
        }
        // If nobody listens, the opener stops too.
        let _ = rows.send();
        Ok(())
    }
}

/// Those of one archive, on their way out.
struct Rows<'a> {
    /// With the part of its filter that needs the content.
    scan: Scan,
    on_headers: Option<Arc<dyn PhysicalExpr>>,
    output: &'a Output,
    filename: &'a str,
    batch: Batch,
}

impl Rows<'_> {
    fn add(&mut self, member: &Member, content: Content) -> Result<(), Stop> {
        self.output.is_wanted().then_some(()).ok_or(Stop::Abandoned)?;
        match self.passes(member) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) => return self.deliver(Err(error)).and(Err(Stop::Abandoned)),
        }
        let needs_content = self.scan.filter.is_some() || self.scan.columns.contains(&CONTENT);
        let bytes =
            (member.name.len() as u64).saturating_add(if needs_content { member.size } else { 0 });
        if self.batch.bytes.saturating_add(bytes) > BATCH_BYTES {
            self.send()?;
        }
        let (start, tolerance) = (self.batch.contents.len(), self.scan.tolerance);
        if needs_content {
            let may_skip = tolerance.skip_unreadable && content.stands_alone;
            match content.append_to(&mut self.batch.contents, tolerance.max_decompressed_bytes) {
                Err(cause) if may_skip => {
                    log::warn!("skipping a part of '{}': {cause}", self.filename);
                    return Ok(());
                }
                outcome => outcome?,
            }
        }
        self.batch.bytes += bytes;
        self.batch.lengths.push(self.batch.contents.len() - start);
        self.batch.members.push(member.clone());
        if self.batch.members.len() >= self.scan.batch_rows { self.send() } else { Ok(()) }
    }

    fn passes(&self, member: &Member) -> Result<bool> {
        let Some(filter) = &self.on_headers else { return Ok(true) };
        let header = Batch { members: vec![member.clone()], lengths: vec![0], ..Batch::default() };
        Ok(matches(filter, &header.finish(self.filename)?)?.true_count() == 1)
    }

    fn send(&mut self) -> Result<(), Stop> {
        match std::mem::take(&mut self.batch) {
            batch if batch.members.is_empty() => Ok(()),
            batch => {
                self.deliver(batch.finish(self.filename).and_then(|whole| self.scan.select(&whole)))
            }
        }
    }

    fn deliver(&self, batch: Result<RecordBatch>) -> Result<(), Stop> {
        self.output.send(batch).then_some(()).ok_or(Stop::Abandoned)
    }
}

#[derive(Default)]
struct Batch {
    members: Vec<Member>,
    /// End to end. They are empty if the query does not read them.
    contents: Vec<u8>,
    lengths: Vec<usize>,
    bytes: u64,
}

impl Batch {
    fn finish(self, filename: &str) -> Result<RecordBatch> {
        let members = || self.members.iter();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(members().map(|_| filename))),
            Arc::new(StringArray::from_iter_values(members().map(|member| &member.name))),
            Arc::new(LargeBinaryArray::new(
                OffsetBuffer::from_lengths(self.lengths),
                self.contents.into(),
                None,
            )),
            Arc::new(Int64Array::from_iter_values(
                members().map(|member| member.size.min(i64::MAX as u64) as i64),
            )),
            Arc::new(
                TimestampMicrosecondArray::from_iter(members().map(|member| member.modified))
                    .with_timezone("UTC"),
            ),
        ];
        Ok(RecordBatch::try_new(Arc::clone(&SCHEMA), columns)?)
    }
}
