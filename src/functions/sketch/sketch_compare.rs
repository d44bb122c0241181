use bytefusion_kernels::sketch;
use datafusion::arrow::datatypes::DataType;

use super::parameters::{A, B};
use crate::functions::adapter::{Definition, Properties, Runs, Scalar};

pub(crate) static SKETCH_COMPARE: Scalar = Scalar {
    definition: Definition {
        name: "sketch_compare",
        family: super::FAMILY,
        description: "A struct of the bucket counts `lower`, `equal`, `higher` and `both_empty`, and \
            the measures `jaccard`, `wkid`, `ani`, `containment_ab`, `containment_ba`, \
            `completeness_ab` and `completeness_ba`. Its `ani` asks for no least number of equal \
            buckets.",
        parameters: &[A, B],
        runs: Runs::OnEitherDevice,
        example: "SELECT c['equal'] AS equal, c['higher'] AS higher, c['containment_ba'] AS b_in_a\n\
            FROM (SELECT sketch_compare(sketch_bytes('hello world', 4), sketch_bytes('hello', 4)) AS c);",
    },
    properties: Properties::ANY,
    plan: |_, _| Ok(DataType::Struct(sketch::compare_fields())),
    run: |executor, arguments| {
        sketch::compare(executor, &arguments.column(0)?, &arguments.column(1)?).map(Into::into)
    },
};
