//! Which of the listed files make up a table, and whether they go together.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::plan_err;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

use super::csv_columns;
use crate::formats::Format;
use crate::hints;

pub(super) struct Selection {
    pub format: Format,
    /// That of the first file.
    pub ending: String,
    /// Not empty.
    pub files: Vec<ObjectMeta>,
    /// A file for which the ending does not tell whether it belongs.
    pub exception: Option<Path>,
}

impl Selection {
    /// `listed` says of each file whether it is a marker.
    pub fn of(listed: Vec<(ObjectMeta, bool)>) -> Result<Option<Self>> {
        let (mut chosen, mut markers, mut others) = (None::<Self>, Vec::new(), Vec::new());
        for (file, is_marker) in listed {
            match (Format::of(file.location.as_ref()), &mut chosen) {
                _ if is_marker => markers.push(file.location),
                (None, _) => others.push(file.location),
                (Some((format, ending)), None) => {
                    chosen = Some(Self { format, ending, files: vec![file], exception: None });
                }
                (Some((format, _)), Some(first)) if format != first.format => {
                    let (first, other) = (&first.files[0].location, file.location);
                    return plan_err!("'{first}' and '{other}' differ in format");
                }
                (Some((_, ending)), Some(first)) => {
                    if ending != first.ending {
                        first.exception = Some(file.location.clone());
                    }
                    first.files.push(file);
                }
            }
        }
        let Some(mut chosen) = chosen else { return Ok(None) };
        let looks_alike = |path: &&Path| path.as_ref().ends_with(&chosen.ending);
        let exception = markers.iter().chain(&others).find(looks_alike).cloned();
        chosen.exception = chosen.exception.or(exception);
        markers.retain(|path| Format::of(path.as_ref()).is_some_and(|of| of.0 == chosen.format));
        for (paths, why) in [(others, "tell no format"), (markers, "start with '_' or '.'")] {
            if let [first, ..] = &paths[..] {
                let all = paths.len();
                log::warn!("leaving out files whose names {why}, such as '{first}' ({all} in all)");
            }
        }
        Ok(Some(chosen))
    }

    /// The columns of the files together. An error names the file at fault, if one of several is.
    pub async fn schema(
        &self,
        state: &SessionState,
        store: &Arc<dyn ObjectStore>,
        format: &dyn FileFormat,
    ) -> Result<SchemaRef> {
        self.check_headers(state, store, format).await?;
        // An empty file is here only if it was asked for by name, and has no columns.
        let files = if self.files[0].size == 0 { &[] } else { &self.files[..] };
        let schema = infer(state, store, format, files).await;
        if schema.is_err() && files.len() > 1 {
            for file in files.chunks(1) {
                if let Err(own) = infer(state, store, format, file).await {
                    return Err(own.context(format!("cannot read '{}'", file[0].location)));
                }
            }
        }
        // With a wrong separator, a file has one column, or fails at its first decimal comma.
        if let (Some(csv), [first, ..]) = (format.downcast_ref::<CsvFormat>(), files)
            && !schema.as_ref().is_ok_and(|schema| schema.fields().len() > 1)
            && let Ok([only]) = header(state, store, csv, first).await.as_deref()
            && let Some(hint) = hints::for_only_column(only)
        {
            return schema.map_err(|error| error.context(&hint)).inspect(|_| log::warn!("{hint}"));
        }
        schema
    }

    /// DataFusion matches the columns of CSV files by their places, whatever their headers say.
    async fn check_headers(
        &self,
        state: &SessionState,
        store: &Arc<dyn ObjectStore>,
        format: &dyn FileFormat,
    ) -> Result<()> {
        let Some(csv) = format.downcast_ref::<CsvFormat>().filter(|_| self.files.len() > 1) else {
            return Ok(());
        };
        let header = |place: usize| async move {
            Ok::<_, DataFusionError>((place, header(state, store, csv, &self.files[place]).await?))
        };
        let (_, wanted) = header(0).await?;
        let at_once = state.config_options().execution.meta_fetch_concurrency;
        let mut headers = stream::iter(1..self.files.len()).map(header).buffered(at_once.into());
        while let Some((place, found)) = headers.try_next().await? {
            if found != wanted {
                let (first, other) = (&self.files[0].location, &self.files[place].location);
                return plan_err!(
                    "'{first}' has the columns {wanted:?}, but '{other}' has {found:?}"
                );
            }
        }
        Ok(())
    }
}

async fn infer(
    state: &SessionState,
    store: &Arc<dyn ObjectStore>,
    format: &dyn FileFormat,
    files: &[ObjectMeta],
) -> Result<SchemaRef> {
    match format.downcast_ref() {
        Some(csv) => csv_columns::infer(state, store, csv, files).await,
        None => format.infer_schema(state, store, files).await,
    }
}

async fn header(
    state: &SessionState,
    store: &Arc<dyn ObjectStore>,
    csv: &CsvFormat,
    file: &ObjectMeta,
) -> Result<Vec<String>> {
    let csv = CsvFormat::default().with_options(csv.options().clone()).with_schema_infer_max_rec(0);
    let schema = csv_columns::infer(state, store, &csv, std::slice::from_ref(file)).await?;
    Ok(schema.fields().iter().map(|field| field.name().clone()).collect())
}
