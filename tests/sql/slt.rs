//! Runs the sqllogictest files in `tests/slt`.

use async_trait::async_trait;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::{cells, session, try_query};

struct Database(SessionContext);

#[async_trait]
impl AsyncDB for Database {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let batch = try_query(&self.0, sql).await?;
        if batch.num_columns() == 0 {
            return Ok(DBOutput::StatementComplete(0));
        }
        let mut rows = cells(&batch);
        rows.iter_mut()
            .flatten()
            .filter(|cell| cell.is_empty())
            .for_each(|cell| *cell = "(empty)".into());
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; batch.num_columns()], rows })
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test]
async fn files() {
    let mut failures = Vec::new();
    let paths: Vec<_> =
        std::fs::read_dir("tests/slt").unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let mut runner = Runner::new(|| async { Ok(Database(session())) });
        failures.extend(runner.run_file_async(path).await.err().map(|error| error.to_string()));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
