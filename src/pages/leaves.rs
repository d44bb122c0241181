//! Which leaf of the files' schema a result of a scan is: a column, or a field inside structs.

use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::physical_expr::expressions::{CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef as Expr, ScalarFunctionExpr};

#[derive(Debug, Clone)]
pub(super) struct LeafColumn {
    pub path: Vec<String>,
    /// With the type that the scan gives.
    pub field: FieldRef,
}

impl LeafColumn {
    pub fn of(expr: &Expr, files: &Schema) -> Option<Self> {
        Some(Self {
            path: path_of(expr, files)?,
            field: without_cast(expr, files).return_field(files).ok()?,
        })
    }

    pub fn name(&self) -> String {
        self.path.join(".")
    }

    /// Whether `expr` reads it, or a struct that it is in.
    pub fn is_read_by(&self, expr: &Expr, files: &Schema) -> bool {
        match path_of(expr, files) {
            Some(path) => self.path.starts_with(&path),
            None => expr.children().into_iter().any(|child| self.is_read_by(child, files)),
        }
    }
}

/// Lifting calls out of a scan leaves a cast that changes nothing on their column.
fn without_cast<'a>(expr: &'a Expr, files: &Schema) -> &'a Expr {
    let changes_nothing = |cast: &&CastExpr| {
        let column = cast.expr().downcast_ref::<Column>();
        column
            .and_then(|column| files.fields().get(column.index()))
            .is_some_and(|field| field.data_type() == cast.cast_type())
    };
    expr.downcast_ref().filter(changes_nothing).map_or(expr, CastExpr::expr)
}

pub(super) fn path_of(expr: &Expr, files: &Schema) -> Option<Vec<String>> {
    if let Some(column) = without_cast(expr, files).downcast_ref::<Column>() {
        return Some(vec![files.fields().get(column.index())?.name().clone()]);
    }
    let call = expr
        .downcast_ref::<ScalarFunctionExpr>()
        .filter(|call| call.fun().inner().is::<GetFieldFunc>())?;
    let (parent, names) = call.args().split_first()?;
    let name =
        |name: &Expr| Some(name.downcast_ref::<Literal>()?.value().try_as_str()??.to_owned());
    path_of(parent, files)?.into_iter().map(Some).chain(names.iter().map(name)).collect()
}
