use std::sync::Arc;

use bytefusion_kernels::Result;
use bytefusion_kernels::bytes::{self, Patterns};
use datafusion::arrow::array::ArrayRef;
use parking_lot::Mutex;

use crate::functions::adapter::{
    Constants, Definition, Parameter, Properties, Runs, Scalar, Takes, type_without_rows,
};

pub(crate) static FIND_SIGNATURES: Scalar = Scalar {
    definition: Definition {
        name: "find_signatures",
        family: super::FAMILY,
        description: "Every place where a known file signature starts, as a list of structs of \
            `pos` and `name`, the MIME type. Overlapping matches all count. They ascend by \
            position, then by name.",
        parameters: &[
            Parameter::VALUE,
            Parameter {
                name: "patterns",
                takes: Takes::ConstantList,
                description: "A constant list of up to 4,096 strings of 1 to 256 bytes, to look \
                    for instead. `name` is then the pattern in lower-case hex.",
            },
        ],
        runs: Runs::OnEitherDevice,
        example: "SELECT find_signatures('see %PDF-1.7') AS known, find_signatures('banana', ['ana']) AS own;",
    },
    properties: Properties::ANY,
    plan: |_, constants| {
        with_patterns(constants, |patterns| {
            type_without_rows(|executor, none| bytes::find_signatures(executor, none, patterns))
        })
    },
    run: |executor, arguments| {
        with_patterns(&arguments.constants, |patterns| {
            bytes::find_signatures(executor, arguments.input(), patterns)
        })
        .map(Into::into)
    },
};

fn with_patterns<T>(
    constants: &Constants,
    search: impl FnOnce(&Patterns) -> Result<T>,
) -> Result<T> {
    match constants.list(1) {
        Some(list) => search(&*prepared(list)?),
        None => search(Patterns::built_in()),
    }
}

/// A function has no state from one batch to the next, and a long list takes longer to prepare than
/// a batch takes to search. So the process keeps the latest.
fn prepared(list: ArrayRef) -> Result<Arc<Patterns>> {
    const KEPT_LISTS: usize = 8;
    static LATEST: Mutex<Vec<(ArrayRef, Arc<Patterns>)>> = Mutex::new(Vec::new());

    let known = LATEST.lock().clone();
    if let Some((_, patterns)) = known.into_iter().rfind(|(known, _)| **known == *list) {
        return Ok(patterns);
    }
    let patterns = Arc::new(Patterns::new(&list)?);
    let mut latest = LATEST.lock();
    if latest.len() == KEPT_LISTS {
        latest.remove(0);
    }
    latest.push((list, Arc::clone(&patterns)));
    Ok(patterns)
}
