//! `FROM 'path'`, for a file, a folder or a glob in any store. DataFusion's own takes only local
//! globs, and says of every failure that the table was not found.

mod csv_columns;
mod selection;
mod target;

use std::sync::Arc;

use async_trait::async_trait;
use bytefusion::hosting;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::common::plan_err;
use datafusion::datasource::listing::{ListingTable, ListingTableConfig};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion_cli::catalog::substitute_tilde;
use futures::TryStreamExt;
use object_store::{ObjectMeta, ObjectStoreExt};

use crate::formats::{Format, is_marker};
use crate::places::{is_glob, url_of, url_of_file};
pub(crate) use csv_columns::CsvTables;
use selection::Selection;
use target::target_of;

/// A state for planning `statement`, in which a name that it reads and that no table has is a path.
/// The session itself knows no paths, so none is in the way when the statement makes its table.
pub(crate) fn planning_state(mut state: SessionState, statement: &Statement) -> SessionState {
    let normalize = state.config_options().sql_parser.enable_ident_normalization;
    let target = target_of(statement)
        .and_then(|name| object_name_to_table_reference(name.clone(), normalize).ok())
        .map(|reference| reference.table().to_owned());
    let tables = Arc::new(FileTables { state: state.clone(), target });
    let catalogs = Arc::clone(state.catalog_list());
    state.register_catalog_list(Arc::new(DynamicFileCatalog::new(catalogs, tables)));
    state
}

#[derive(Debug)]
struct FileTables {
    state: SessionState,
    target: Option<String>,
}

#[async_trait]
impl UrlTableFactory for FileTables {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        hosting::check_url(name)?;
        if self.target.as_deref() == Some(name) {
            return Ok(None);
        }
        let config = match is_glob(name) {
            true => matching(&self.state, name).await,
            false => at(&self.state, name).await,
        };
        // Every unknown name comes here, also that of a table which is misspelled.
        let local = std::path::Path::new(name);
        let is_path = name.contains('/')
            || is_glob(name)
            || Format::of(name).is_some()
            || (name.contains('.') && local.exists());
        match config {
            Ok(Some(config)) => Ok(Some(Arc::new(ListingTable::try_new(config)?))),
            Ok(None) if is_path => plan_err!(
                "no Parquet, CSV, JSON or Arrow file matches '{name}'; files in subfolders need a \
                 glob with **, and other endings CREATE EXTERNAL TABLE"
            ),
            Err(error) if is_path => Err(error.context(format!("cannot read '{name}' as a table"))),
            Err(error) if local.is_dir() => {
                log::warn!("the folder '{name}' is no table: {error}");
                Ok(None)
            }
            Ok(None) | Err(_) => Ok(None),
        }
    }
}

/// A file or a folder, in which subfolders named `column=value` are partitions.
async fn at(state: &SessionState, path: &str) -> Result<Option<ListingTableConfig>> {
    hosting::check_kind(path.as_ref())?;
    let url = url_of(path)?;
    let store = state.runtime_env().object_store(&url)?;
    if url.scheme().starts_with("http") && !url.is_collection() {
        // Otherwise a missing file is taken for a folder, which few web servers can list.
        if let Err(object_store::Error::NotFound { .. }) = store.head(url.prefix()).await {
            return Ok(None);
        }
    }
    let mut files: Vec<_> =
        url.list_all_files(state, store.as_ref(), "").await?.try_collect().await?;
    files.retain(|file| file.size > 0 || &file.location == url.prefix());
    files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
    let marked = |file: ObjectMeta| {
        let is_marker = url.strip_prefix(&file.location).into_iter().flatten().any(is_marker);
        (file, is_marker)
    };
    let Some(selection) = Selection::of(files.into_iter().map(marked).collect())? else {
        return Ok(None);
    };
    if let Some(exception) = &selection.exception {
        let in_partition = |file: &ObjectMeta| {
            url.strip_prefix(&file.location).is_some_and(|below| below.count() > 1)
        };
        if selection.files.iter().any(in_partition) {
            return plan_err!(
                "in a folder with partitions, just the table's files must end in '{}', and \
                 '{exception}' is an exception; move or rename it, or use a glob",
                selection.ending
            );
        }
        return one_by_one(state, &url.object_store(), selection).await.map(Some);
    }
    let options = selection.format.listing(state, &selection.ending)?;
    let schema = selection.schema(state, &store, options.format.as_ref()).await?;
    let config = ListingTableConfig::new(url).with_listing_options(options).with_schema(schema);
    config.infer_partitions_from_path(state).await.map(Some)
}

/// The files of a glob, as the readers find them.
async fn matching(state: &SessionState, glob: &str) -> Result<Option<ListingTableConfig>> {
    let (store_url, found) = hosting::list(state, glob, |name| Format::of(name).is_some()).await?;
    let glob = substitute_tilde(glob.to_owned());
    // As in a shell, a wildcard takes such a name only after its first character.
    let is_spelled_out = |name: &str| {
        let starts_alike = |pattern: &str| pattern.trim_start_matches('{').starts_with(&name[..1]);
        glob.split('/')
            .any(|segment| segment == name || (is_glob(segment) && starts_alike(segment)))
    };
    let marked = |file: hosting::File| {
        let mut names = file.filename.split('/');
        (file.meta, names.any(|name| is_marker(name) && !is_spelled_out(name)))
    };
    let listed = found.into_iter().filter(|file| file.meta.size > 0).map(marked).collect();
    let Some(selection) = Selection::of(listed)? else { return Ok(None) };
    one_by_one(state, &store_url, selection).await.map(Some)
}

/// A table that names each of its files, and so has no partitions.
async fn one_by_one(
    state: &SessionState,
    store_url: &ObjectStoreUrl,
    selection: Selection,
) -> Result<ListingTableConfig> {
    let store = state.runtime_env().object_store(store_url)?;
    let (options, files) = (selection.format.listing(state, "")?, &selection.files);
    let schema = selection.schema(state, &store, options.format.as_ref()).await?;
    let urls = files.iter().map(|file| url_of_file(store_url, file)).collect::<Result<_>>()?;
    let config = ListingTableConfig::new_with_multi_paths(urls);
    Ok(config.with_listing_options(options).with_schema(schema))
}
