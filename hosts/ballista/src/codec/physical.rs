//! From the scheduler to the executors: the scans of readers, and the settings of aggregates.

use std::collections::BTreeMap;
use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use bytefusion::hosting::{self, File, ReaderScan, Tolerance, Unit};
use chrono::DateTime;
use datafusion::common::config::ConfigOptions;
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::from_proto::parse_protobuf_file_scan_config;
use datafusion_proto::physical_plan::to_proto::serialize_file_scan_config;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{FileScanExecConf, PhysicalExprNode};
use object_store::ObjectMeta;
use object_store::path::Path;
use prost::Message;

use super::decoded;

/// Starts a reader's scan. No message of Ballista's starts so, since no field has the number 0.
const SCAN_MARK: u8 = 0;

#[derive(Message)]
struct Scan {
    #[prost(string, tag = "1")]
    reader: String,
    #[prost(message, tag = "2")]
    filter: Option<PhysicalExprNode>,
    #[prost(bool, tag = "3")]
    skip_unreadable: bool,
    #[prost(uint64, tag = "6")]
    max_decompressed_bytes: u64,
    /// Without its files.
    #[prost(message, required, tag = "4")]
    config: FileScanExecConf,
    #[prost(message, repeated, tag = "5")]
    partitions: Vec<Partition>,
}

#[derive(Message)]
struct Partition {
    #[prost(message, repeated, tag = "1")]
    units: Vec<Files>,
}

#[derive(Message)]
struct Files {
    #[prost(message, repeated, tag = "1")]
    files: Vec<Listed>,
}

#[derive(Message)]
struct Listed {
    #[prost(string, tag = "1")]
    filename: String,
    #[prost(string, tag = "2")]
    location: String,
    #[prost(uint64, tag = "3")]
    size: u64,
    #[prost(int64, tag = "4")]
    modified_micros: i64,
    #[prost(string, optional, tag = "5")]
    e_tag: Option<String>,
}

#[derive(Message)]
struct Binding {
    #[prost(btree_map = "string, string", tag = "1")]
    settings: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct PhysicalCodec {
    ballista: BallistaPhysicalExtensionCodec,
    /// This process's, before a job's settings.
    options: Arc<ConfigOptions>,
}

impl PhysicalCodec {
    pub fn new() -> Result<Self> {
        Ok(Self {
            ballista: Default::default(),
            options: Arc::clone(crate::server_config()?.options()),
        })
    }
}

impl PhysicalExtensionCodec for PhysicalCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let source = node.downcast_ref().map(DataSourceExec::data_source);
        let config = source.and_then(|source| source.downcast_ref::<FileScanConfig>());
        let scan = config.and_then(|config| ReaderScan::of(config.file_source.as_ref()));
        let Some((config, ReaderScan { reader, filter, tolerance })) = config.zip(scan) else {
            return self.ballista.try_encode(node, bytes, converter);
        };
        let filter =
            filter.map(|filter| converter.physical_expr_to_proto(&filter, self)).transpose()?;
        let partitions = config.file_groups.iter().map(Partition::of).collect::<Result<_>>()?;
        let mut config = serialize_file_scan_config(config, self, converter)?;
        config.file_groups.clear();
        bytes.push(SCAN_MARK);
        let Tolerance { skip_unreadable, max_decompressed_bytes } = tolerance;
        bytes.extend(
            Scan { reader, filter, skip_unreadable, max_decompressed_bytes, config, partitions }
                .encode_to_vec(),
        );
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [SCAN_MARK, bytes @ ..] = bytes else {
            return self.ballista.try_decode(bytes, inputs, task, converter);
        };
        let Scan { reader, filter, skip_unreadable, max_decompressed_bytes, config, partitions } =
            decoded(bytes)?;
        let tolerance = Tolerance { skip_unreadable, max_decompressed_bytes };
        let ctx = PhysicalPlanDecodeContext::new(task, self);
        let schema =
            Arc::clone(FileScanConfig::parse_table_schema_from_proto(&config)?.table_schema());
        let filter = filter.map(|filter| converter.proto_to_physical_expr(&filter, &schema, &ctx));
        let source = ReaderScan { reader, filter: filter.transpose()?, tolerance }.source()?;
        let mut config = parse_protobuf_file_scan_config(&config, &ctx, converter, source)?;
        config.file_groups =
            partitions.into_iter().map(Partition::into_group).collect::<Result<_>>()?;
        Ok(DataSourceExec::from_data_source(config))
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        let settings = hosting::bound_settings(function).into_iter().flatten().collect();
        bytes.extend(Binding { settings }.encode_to_vec());
        Ok(())
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        let (Binding { settings }, mut options) =
            (decoded(bytes)?, ConfigOptions::clone(&self.options));
        settings.iter().try_for_each(|(key, value)| options.set(key, value))?;
        let function = hosting::aggregates(&options)?.find(|function| function.name() == name);
        function
            .map(Arc::new)
            .ok_or_else(|| internal_datafusion_err!("there is no aggregate '{name}'"))
    }
}

impl Partition {
    fn of(group: &FileGroup) -> Result<Self> {
        let listed = |File { filename, meta }: &File| Listed {
            filename: filename.clone(),
            location: meta.location.to_string(),
            size: meta.size,
            modified_micros: meta.last_modified.timestamp_micros(),
            e_tag: meta.e_tag.clone(),
        };
        let unit =
            |scanned| Ok(Files { files: Unit::files(scanned)?.iter().map(listed).collect() });
        Ok(Self { units: group.iter().map(unit).collect::<Result<_>>()? })
    }

    fn into_group(self) -> Result<FileGroup> {
        let file = |Listed { filename, location, size, modified_micros, e_tag }| {
            let last_modified =
                DateTime::from_timestamp_micros(modified_micros).unwrap_or_default();
            let meta = ObjectMeta {
                location: Path::parse(location)?,
                last_modified,
                size,
                e_tag,
                version: None,
            };
            Ok(File { filename, meta })
        };
        let units = self.units.into_iter().filter(|unit| !unit.files.is_empty());
        units
            .map(|unit| {
                Ok(Unit(unit.files.into_iter().map(file).collect::<Result<_>>()?).into_scanned())
            })
            .collect()
    }
}
