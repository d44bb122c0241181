//! The table that a statement makes or changes. Its name never means a path.

use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, FromTable, ObjectName, Query, TableFactor, TableObject, visit_relations,
};

/// `None` also for `CREATE TABLE logs AS SELECT * FROM logs`, which may read a folder of that name.
pub(super) fn target_of(statement: &Statement) -> Option<&ObjectName> {
    let statement = match statement {
        Statement::CreateExternalTable(table) => return Some(&table.name),
        Statement::Statement(statement) => statement.as_ref(),
        _ => return None,
    };
    match statement {
        ast::Statement::CreateTable(table) => {
            Some(&table.name).filter(|name| !table.query.iter().any(|query| reads(query, name)))
        }
        ast::Statement::CreateView(view) => {
            Some(&view.name).filter(|name| !reads(&view.query, name))
        }
        ast::Statement::Insert(ast::Insert { table: TableObject::TableName(name), .. }) => {
            Some(name)
        }
        ast::Statement::Update(update) => name_of(&update.table.relation),
        ast::Statement::Delete(delete) => {
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
            name_of(&from.first()?.relation)
        }
        ast::Statement::Merge(merge) => name_of(&merge.table),
        ast::Statement::Truncate(truncate) => Some(&truncate.table_names.first()?.name),
        _ => None,
    }
}

fn name_of(table: &TableFactor) -> Option<&ObjectName> {
    if let TableFactor::Table { name, .. } = table { Some(name) } else { None }
}

fn reads(query: &Query, name: &ObjectName) -> bool {
    let table = |name: &ObjectName| Some(name.0.last()?.as_ident()?.value.to_lowercase());
    let visit = |read: &ObjectName| match table(read) == table(name) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    visit_relations(query, visit).is_break()
}
