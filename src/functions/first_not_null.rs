//! DataFusion's `coalesce` refuses two types of bytes, such as a Parquet column and a literal, and
//! its `nvl` casts bytes to text. These stand in for both, and differ only in that.

use std::sync::Arc;

use bytefusion_kernels::is_bytes;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::functions::core::coalesce::CoalesceFunc;
use datafusion::functions::core::nvl::NVLFunc;
use datafusion::logical_expr::binary::type_union_coercion;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};

/// What to register in place of `function`, if it is one of those two as DataFusion has them.
pub(crate) fn taking_any_bytes(function: &Arc<ScalarUDF>) -> Option<ScalarUDF> {
    let inner = function.inner();
    (inner.is::<CoalesceFunc>() || inner.is::<NVLFunc>()).then(|| {
        let signature = Signature::user_defined(Volatility::Immutable);
        ScalarUDF::new_from_impl(FirstNotNull { original: Arc::clone(function), signature })
    })
}

/// The type that a `CASE` gives for a mix of bytes, unless they are all text.
fn common_bytes(types: &[DataType]) -> Option<DataType> {
    fn plain(of: &DataType) -> DataType {
        match of {
            DataType::Dictionary(_, values) => plain(values),
            DataType::FixedSizeBinary(_) => DataType::Binary,
            _ => of.clone(),
        }
    }

    let given = || types.iter().filter(|of| !of.is_null());
    if !given().all(is_bytes) || given().all(|of| plain(of).is_string()) {
        return None;
    }
    let first = given().next()?;
    if given().all(|of| of == first) {
        return Some(first.clone());
    }
    given().try_fold(plain(first), |common, of| type_union_coercion(&common, &plain(of)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FirstNotNull {
    original: Arc<ScalarUDF>,
    signature: Signature,
}

impl ScalarUDFImpl for FirstNotNull {
    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let takes_so_many = types.len() == 2 || self.original.inner().is::<CoalesceFunc>();
        if let Some(common) = common_bytes(types).filter(|_| takes_so_many) {
            return Ok(vec![common; types.len()]);
        }
        let field = |of: &DataType| Arc::new(Field::new("", of.clone(), true));
        let fields: Vec<_> = types.iter().map(field).collect();
        let coerced = fields_with_udf(&fields, self.original.as_ref())?;
        Ok(coerced.iter().map(|field| field.data_type().clone()).collect())
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn name(&self) -> &str {
        self.original.name()
    }

    fn aliases(&self) -> &[String] {
        self.original.aliases()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.original.documentation()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.original.return_type(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        self.original.return_field_from_args(args)
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        self.original.simplify(args, context)
    }

    fn short_circuits(&self) -> bool {
        self.original.short_circuits()
    }

    fn conditional_arguments<'a>(
        &self,
        args: &'a [Expr],
    ) -> Option<(Vec<&'a Expr>, Vec<&'a Expr>)> {
        self.original.conditional_arguments(args)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.original.invoke_with_args(args)
    }
}
