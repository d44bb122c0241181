//! Pins the names, arguments, defaults and types of all that SQL can reach.
//!
//! `tests/promises.txt` only grows: with `BYTEFUSION_BLESS=1` new lines are added, and none is changed.

use std::collections::BTreeSet;

use bytefusion::Settings;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::error::Result;
use datafusion::logical_expr::function::WindowUDFFieldArgs;
use datafusion::logical_expr::{Documentation, Signature, TypeSignature};
use datafusion::prelude::{SessionConfig, SessionContext};
use tempfile::TempDir;

use crate::lines;

const PATH: &str = "tests/promises.txt";

/// A line for each number of arguments, and one more where LargeBinary changes the result.
fn forms(
    name: &str,
    signature: &Signature,
    documentation: &Documentation,
    result: impl Fn(&[DataType]) -> Result<DataType>,
) -> Vec<String> {
    let TypeSignature::OneOf(forms) = &signature.type_signature else { panic!("{name}") };
    let names = signature.parameter_names.as_ref().unwrap();
    let mut lines = Vec::new();
    for form in forms {
        let TypeSignature::Exact(listed) = form else { continue };
        let call = |bytes: DataType| {
            let given =
                |listed: &DataType| if listed.is_binary() { &bytes } else { listed }.clone();
            let types: Vec<_> = listed.iter().map(given).collect();
            let arguments =
                names.iter().zip(&types).map(|(name, given)| format!("{name}: {given}"));
            (arguments.collect::<Vec<_>>().join(", "), result(&types).unwrap())
        };
        let (view, large) = (call(DataType::BinaryView), call(DataType::LargeBinary));
        let large = (large.1 != view.1).then_some(large);
        for (arguments, result) in [view].into_iter().chain(large) {
            lines.push(format!("{name}({arguments}) -> {result}"));
        }
    }
    for (argument, text) in documentation.arguments.iter().flatten() {
        if let Some((_, default)) = text.rsplit_once(" The default is `") {
            lines.push(format!("{name}: {argument} = {}", default.trim_end_matches("`.")));
        }
    }
    lines
}

async fn promises() -> BTreeSet<String> {
    let ctx = SessionContext::new_with_config(SessionConfig::new().with_information_schema(true));
    let plain = ctx.state();
    bytefusion::register(&ctx, Settings::default()).unwrap();
    let (state, mut all) = (ctx.state(), BTreeSet::new());

    for (name, function) in state.scalar_functions() {
        if !plain.scalar_functions().contains_key(name) {
            let (signature, text) = (function.signature(), function.documentation().unwrap());
            all.extend(forms(name, signature, text, |types| function.return_type(types)));
        }
    }
    for (name, function) in state.aggregate_functions() {
        if !plain.aggregate_functions().contains_key(name) {
            let (signature, text) = (function.signature(), function.documentation().unwrap());
            all.extend(forms(name, signature, text, |types| function.return_type(types)));
        }
    }
    for (name, function) in state.window_functions() {
        if !plain.window_functions().contains_key(name) {
            let (signature, text) = (function.signature(), function.documentation().unwrap());
            all.extend(forms(name, signature, text, |types| {
                let fields: Vec<_> =
                    types.iter().map(|of| Field::new("", of.clone(), true).into()).collect();
                Ok(function.field(WindowUDFFieldArgs::new(&fields, ""))?.data_type().clone())
            }));
        }
    }

    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("empty"), "").unwrap();
    for name in state.table_functions().keys() {
        if !plain.table_functions().contains_key(name) {
            let path = name.starts_with("read_").then(|| format!("'{}'", folder.path().display()));
            let sql = format!("SELECT * FROM {name}({})", path.unwrap_or_default());
            for (place, field) in ctx.sql(&sql).await.unwrap().schema().fields().iter().enumerate()
            {
                all.insert(format!(
                    "{name}: column {place} is {}: {}",
                    field.name(),
                    field.data_type()
                ));
            }
        }
    }
    let settings = "SELECT name, '=', value FROM information_schema.df_settings WHERE name LIKE 'bytefusion.%'";
    all.extend(lines(&ctx, settings).await);
    all
}

#[tokio::test]
async fn every_promise_is_kept_and_written_down() {
    let (found, stored) = (promises().await, std::fs::read_to_string(PATH).unwrap());
    let stored: BTreeSet<_> = stored.lines().map(String::from).collect();
    let broken: Vec<_> = stored.difference(&found).collect();
    assert!(broken.is_empty(), "programs rely on these: {broken:#?}");

    let new: Vec<_> = found.difference(&stored).collect();
    match std::env::var_os("BYTEFUSION_BLESS") {
        Some(_) => std::fs::write(PATH, Vec::from_iter(found).join("\n") + "\n").unwrap(),
        None => assert!(new.is_empty(), "BYTEFUSION_BLESS=1 adds these to {PATH}: {new:#?}"),
    }
}
