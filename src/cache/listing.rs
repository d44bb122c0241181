//! The rows of `bytefusion_cache()`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use datafusion::catalog::{MemTable, MemoryCatalogProvider, MemorySchemaProvider, Session};
use datafusion::execution::SessionState;
use futures::FutureExt;

use super::{Cache, Key, address_of};

/// The columns `source`, `column`, `rows`, `bytes` and `hits`.
pub(crate) fn listing(cache: &Cache, session: &dyn Session) -> Vec<ArrayRef> {
    let (names, mut totals) = (table_names(session), BTreeMap::<_, [u64; 3]>::new());
    let mut state = cache.state.lock();
    state.sweep();
    for ((_, key), entry) in &state.entries {
        let source = match key {
            Key::Array(address) => names.get(address).map_or("(memory)", String::as_str),
            Key::File { url, .. } => url,
        };
        let mut counted = 0;
        for run in entry.contents.lock().runs.iter() {
            let [rows, bytes, hits] = totals.entry((source, &entry.column)).or_default();
            let places = run.places(counted..run.span.end);
            *rows += places.len() as u64;
            *bytes += run.segment.bytes(places) as u64;
            (*hits, counted) = (entry.hits.load(Relaxed).max(*hits), run.span.end);
        }
    }
    let count = |place: usize| {
        Arc::new(Int64Array::from_iter_values(totals.values().map(|own| own[place] as i64)))
    };
    vec![
        Arc::new(StringArray::from_iter_values(totals.keys().map(|(source, _)| source))),
        Arc::new(StringArray::from_iter_values(totals.keys().map(|(_, column)| column))),
        count(0),
        count(1),
        count(2),
    ]
}

/// By the address of each array. A plan does not know them. Only catalogs in memory are asked.
fn table_names(session: &dyn Session) -> HashMap<usize, String> {
    let catalogs = session.as_any().downcast_ref::<SessionState>().map(SessionState::catalog_list);
    let catalogs = catalogs
        .into_iter()
        .flat_map(|all| all.catalog_names().into_iter().filter_map(|name| all.catalog(&name)));
    let mut names = HashMap::new();
    for catalog in catalogs.filter(|catalog| catalog.is::<MemoryCatalogProvider>()) {
        let schemas = catalog.schema_names().into_iter().filter_map(|name| catalog.schema(&name));
        for schema in schemas.filter(|schema| schema.is::<MemorySchemaProvider>()) {
            for name in schema.table_names() {
                let Some(Ok(Some(table))) = schema.table(&name).now_or_never() else { continue };
                let partitions =
                    table.downcast_ref::<MemTable>().into_iter().flat_map(|table| &table.batches);
                for batches in partitions.filter_map(|partition| partition.try_read().ok()) {
                    let arrays = batches.iter().flat_map(|batch| batch.columns());
                    names.extend(arrays.map(|array| (address_of(array), name.clone())));
                }
            }
        }
    }
    names
}
