//! From the client to the scheduler: calls of readers, and tables that the client has in memory.

use std::sync::Arc;

use ballista_core::serde::BallistaLogicalExtensionCodec;
use bytefusion::hosting::ReaderCall;
use datafusion::arrow::compute::BatchCoalescer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::{TableReference, exec_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormatFactory;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Extension, LogicalPlan};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use prost::Message;

use super::decoded;

/// Half of the largest message that Ballista's servers take.
const MAX_ROWS_BYTES: usize = 8 << 20;

#[derive(Message)]
struct Table {
    /// Empty for a table in memory.
    #[prost(string, tag = "1")]
    reader: String,
    #[prost(string, tag = "2")]
    path: String,
    /// The client's working folder.
    #[prost(string, tag = "3")]
    folder: String,
    /// As an Arrow stream.
    #[prost(bytes, tag = "4")]
    rows: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct LogicalCodec(BallistaLogicalExtensionCodec);

impl LogicalExtensionCodec for LogicalCodec {
    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        table: Arc<dyn TableProvider>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let table =
            if let Some(ReaderCall { reader, path }) = ReaderCall::of(table.as_ref()).cloned() {
                let folder = std::env::current_dir()?.display().to_string();
                Table { reader, path, folder, rows: Vec::new() }
            } else if let Some(memory) = table.downcast_ref() {
                Table { rows: stream_of(name, memory)?, ..Table::default() }
            } else {
                return plan_err!("the table '{name}' cannot be sent to a cluster");
            };
        bytes.extend(table.encode_to_vec());
        Ok(())
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        _: &TableReference,
        schema: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        let Table { reader, path, folder, rows } = decoded(bytes)?;
        if !reader.is_empty() {
            return ReaderCall { reader, path }.table(folder.into());
        }
        let batches = StreamReader::try_new(rows.as_slice(), None)?.collect::<Result<_, _>>()?;
        Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
    }

    fn try_encode(&self, node: &Extension, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.try_encode(node, bytes)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[LogicalPlan],
        ctx: &TaskContext,
    ) -> Result<Extension> {
        self.0.try_decode(bytes, inputs, ctx)
    }

    fn try_encode_file_format(
        &self,
        bytes: &mut Vec<u8>,
        format: Arc<dyn FileFormatFactory>,
    ) -> Result<()> {
        self.0.try_encode_file_format(bytes, format)
    }

    fn try_decode_file_format(
        &self,
        bytes: &[u8],
        ctx: &TaskContext,
    ) -> Result<Arc<dyn FileFormatFactory>> {
        self.0.try_decode_file_format(bytes, ctx)
    }
}

fn stream_of(name: &TableReference, table: &MemTable) -> Result<Vec<u8>> {
    let mut stream = StreamWriter::try_new(Vec::new(), &table.schema())?;
    for partition in &table.batches {
        let batches =
            partition.try_read().map_err(|_| exec_datafusion_err!("'{name}' is being changed"))?;
        for batch in batches.iter() {
            // This drops the bytes that views do not use.
            let mut compact = BatchCoalescer::new(table.schema(), batch.num_rows().max(1));
            compact.push_batch(batch.clone())?;
            compact.next_completed_batch().iter().try_for_each(|batch| stream.write(batch))?;
            if stream.get_ref().len() > MAX_ROWS_BYTES {
                return plan_err!(
                    "the table '{name}' is in this process's memory, and over {} MiB, so it cannot \
                     be sent to the cluster; COPY it to a file, or make it a view",
                    MAX_ROWS_BYTES >> 20
                );
            }
        }
    }
    Ok(stream.into_inner()?)
}
